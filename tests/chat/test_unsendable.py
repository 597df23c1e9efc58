"""A message or a result that the provider will not take must not block every later one."""

import json

import pytest

from checkrein import Attachment

from support.attachments import png
from support.projects import ANA
from support.providers import Answer, Failure
from support.served import run, served

PHOTO, FINE = Attachment(png(), "photo.png"), Answer("Fine.")


@pytest.mark.parametrize("before", [[], ["Hello"]])
@pytest.mark.parametrize(
    ("verdict", "files", "status"),
    [
        (Failure(400, "At least one of the image dimensions exceed max allowed size: 8000 pixels"), [PHOTO], "failed"),
        (Answer(stop="refused"), [], "refused"),
    ],
)
async def test_the_conversation_goes_on_without_it(project, before, verdict, files, status):
    def reply(sent):
        return verdict if "Look at this" in json.dumps(sent.body) else FINE

    with served(project, "anthropic", default=reply, model="vision = true") as server:
        async with project.open() as harness:
            chat = harness.chat("support", actor=ANA, id="c", history=[{"role": "user", "content": "I am Ana."}])
            for text in before:
                await chat.send(text)
            assert (await chat.send("Look at this", attachments=files)).status == status
            assert (await chat.send("Never mind")).status == "done"
        async with project.open() as harness:
            assert (await harness.chat("support", actor=ANA, id="c").send("Thanks")).status == "done"
    sent = json.dumps(server.requests[-1].body)
    assert all(text in sent for text in ("I am Ana.", *before, "Never mind"))


async def test_a_message_stays_after_an_outage(project):
    with served(project, "anthropic", Failure(503), FINE, model="vision = true\nretries = 0") as server:
        async with project.open() as harness:
            chat = harness.chat("support", actor=ANA)
            assert (await chat.send("Look at this", attachments=[PHOTO])).status == "failed"
            await chat.send("Again?")
    assert '"type": "image"' in json.dumps(server.requests[-1].body)


LABEL = f"""
from checkrein import Attachment

@tool(read_only=True)
def label() -> list:
    return ["Order 7", Attachment({png()!r}, "label.png")]
"""
FETCH, DAMAGED = Answer(calls=[("label", {})]), Failure(400, "Could not process image")


def refusing_pictures(verdict, *replies):
    replies = iter(replies)
    return lambda sent: verdict if '"type": "image"' in json.dumps(sent.body) else next(replies, FINE)


async def test_a_run_goes_on_without_a_results_picture_that_the_provider_rejects(project):
    again = Answer(calls=[("read_more", {"result": "1.1", "offset": 0})])
    reply = refusing_pictures(DAMAGED, FETCH, again)
    with served(project, "anthropic", default=reply, model="vision = true", tools=["label"], code=LABEL) as server:
        result = await run(project)
    assert (result.status, len(server.requests), server.refused) == ("done", 5, [])
    sent = json.dumps(server.requests[-1].body)
    assert (sent.count("Order 7"), sent.count("provider refused them")) == (2, 2)


@pytest.mark.parametrize(("verdict", "status"), [(DAMAGED, "done"), (Answer(stop="refused"), "refused")])
async def test_so_does_a_conversation_in_any_process(project, verdict, status):
    reply = refusing_pictures(verdict, FETCH)
    with served(project, "anthropic", default=reply, model="vision = true", tools=["label"], code=LABEL):
        for text, expected in (("Show my label", status), ("Never mind", "done")):
            async with project.open() as harness:
                assert (await harness.chat("support", actor=ANA, id="c").send(text)).status == expected


async def test_a_failure_that_the_picture_did_not_cause_still_ends_the_run(project):
    with served(
        project, "anthropic", FETCH, default=Failure(404), model="vision = true", tools=["label"], code=LABEL
    ) as server:
        assert ((await run(project)).status, len(server.requests)) == ("failed", 3)
