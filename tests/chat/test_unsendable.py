"""A message that the provider will not take must not block every later one."""

import json

import pytest

from checkrein import Attachment

from support.attachments import png
from support.projects import ANA
from support.providers import Answer, Failure
from support.served import served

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
