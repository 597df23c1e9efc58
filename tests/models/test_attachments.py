"""Pictures and PDFs with a goal, a request, a message or a tool's result."""

import json
from base64 import b64encode
from datetime import timedelta

import pytest

from checkrein import Attachment, InputError
from checkrein.core.attachments import IMAGE_TOKENS
from checkrein.files.attachments import MOST_BYTES, PAGE_TOKENS
from checkrein.testing import Clock, ScriptedModel, temporary_harness

from support.agents import agent, call, calls, final
from support.attachments import pdf, png
from support.projects import ANA, answer, request
from support.providers import KINDS, Answer, Provider
from support.served import served

LABEL, INVOICE = Attachment(png(), "label.png"), Attachment(pdf(), "invoice.pdf")
VISION = "vision = true"
SCAN = """
from pydantic_ai import BinaryContent

@tool(read_only=True)
def scan() -> dict:
    data = Path(__file__).with_name("label.png").read_bytes()
    return {"order": 7, "scan": BinaryContent(data, media_type="image/png")}
"""
PARTS = {
    "anthropic": ('"type": "image"', '"type": "document"'),
    "openai": ('"type": "input_image"', '"type": "input_file"'),
    "openai-chat": ('"type": "image_url"', '"type": "file"'),
    "bedrock": ('"image": {', '"document": {'),
    "ollama": ('"type": "image_url"',),
    "google": ('"image/png"', '"application/pdf"'),
}


def encoded(attachment):
    return b64encode(attachment.data).decode()


@pytest.mark.parametrize("kind", KINDS)
async def test_files_go_as_the_providers_own_parts_with_a_goal_and_with_a_result(project, kind):
    files = [LABEL, INVOICE][: len(PARTS[kind])]
    (project.root / "label.png").write_bytes(png(3))
    with Provider(kind, Answer(calls=[("scan", {})]), Answer("Seen.")) as server:
        agent(project, tools=["scan"], code=SCAN, model=f'{VISION}\ncontext_tokens = 99000\nbase_url = "{server.url}"')
        project.config.write_text(project.config.read_text().replace("scripted:script.jsonl", server.use))
        async with project.open() as harness:
            result = await harness.run("support", "Read these.", actor=ANA, attachments=files)
    first, second = (json.dumps(sent.body) for sent in server.requests)
    assert result.output == "Seen."
    assert [first.count(part) for part in PARTS[kind]] == [1] * len(files)
    assert second.count(PARTS[kind][0]) == 2
    assert "[Attached: attachment.png]" in second


async def test_a_file_is_stored_once_comes_back_in_another_process_and_is_pruned(project):
    (project.root / "label.png").write_bytes(LABEL.data)
    agent(project, calls(call("scan")), final(), final(), tools=["scan"], code=SCAN, model=VISION)
    clock = Clock()
    async with project.open(clock=clock) as harness:
        run = (await harness.run("support", "Read it.", actor=ANA, attachments=[project.root / "label.png"])).run
    async with project.open(clock=clock) as harness:
        result = await harness.resume(run, actor=ANA, message="And these?", attachments=[LABEL, INVOICE])
        stored = json.dumps(await harness.show(run))
        assert (result.status, stored.count(encoded(LABEL)), stored.count(encoded(INVOICE))) == ("done", 1, 1)
        clock.advance("2d")
        await harness.audit_prune(actor=ANA, older_than=timedelta(days=1))
        record = await harness.show(run)
    assert record["verified"]
    assert encoded(LABEL) not in json.dumps(record)
    assert "label.png" not in json.dumps(record)


async def test_a_request_reserves_for_its_files_and_is_a_repeat_only_with_the_same_ones(project):
    project.decision(model=f"{VISION}\nprice = {{ input = 1, output = 0 }}")
    async with project.open() as harness:
        files = [LABEL, Attachment(pdf(pages=3))]
        result = await harness.decide("infra", request(), actor=ANA, attachments=files, key="k")
        [asked] = [event for event in await harness.receipts(result.run) if event["kind"] == "asked"]
        assert float(asked["reserved_usd"]) * 10**6 > IMAGE_TOKENS + 3 * PAGE_TOKENS
        assert (await harness.decide("infra", request(), actor=ANA, attachments=files, key="k")).repeat
        with pytest.raises(InputError, match="different request"):
            await harness.decide("infra", request(), actor=ANA, attachments=[INVOICE], key="k")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([Attachment(b"", "a.png")], "a.png cannot be attached: it is empty"),
        ([Attachment(b"name,total", "a.png")], "not a PNG"),
        ([Attachment(LABEL.data + bytes(MOST_BYTES))], "limit of 20 MB"),
        ([Attachment(LABEL.data + bytes(MOST_BYTES // 2))] * 2, "together"),
        ([LABEL] * 21, "at most 20"),
        ([Attachment(INVOICE.data[:200])], "damaged"),
        ([Attachment(pdf(pages=101))], "101 pages"),
        ([Attachment(pdf(password="p"))], "encrypted"),
        ([Attachment(pdf("It is hunter2-hunter2"))], "holds a secret"),
        (["missing.png"], "No such file"),
        ([LABEL.data], "not bytes"),
    ],
)
async def test_a_file_past_a_limit_is_refused_before_anything_is_recorded(project, monkeypatch, files, cause):
    monkeypatch.setenv("PASSWORD", "hunter2-hunter2")
    agent(project, model=VISION, more='[secrets]\npassword = { env = "PASSWORD" }')
    async with project.open() as harness:
        with pytest.raises(InputError, match=cause):
            await harness.run("support", "Read it.", actor=ANA, attachments=files)
        assert await harness.runs() == []


@pytest.mark.parametrize(
    ("spare", "file", "cause"),
    [
        ('use = "scripted:script.jsonl"', LABEL, "set models.spare.vision = true"),
        (f'use = "local:model.gguf"\n{VISION}', LABEL, "only text"),
        (f'use = "ollama:llava"\n{VISION}', INVOICE, "no PDFs"),
        (f'use = "bedrock:nova"\n{VISION}', Attachment(LABEL.data + bytes(4_000_000)), "3.75 MB"),
        (f'use = "anthropic:claude"\n{VISION}', Attachment(LABEL.data + bytes(4_000_000)), "3.93 MB"),
        (f'use = "anthropic:claude"\n{VISION}', Attachment(png(1, 8001)), "8,001 pixels"),
        (f'use = "bedrock:nova"\n{VISION}', Attachment(png(8001, 1)), "8,000 a side"),
    ],
)
async def test_each_fallback_must_be_able_to_take_it(project, spare, file, cause):
    project.decision(model=f'{VISION}\nfallback = "spare"\n[models.spare]\n{spare}')
    async with project.open() as harness:
        with pytest.raises(InputError, match=cause):
            await harness.decide("infra", request(), actor=ANA, attachments=[file])


async def test_bedrock_is_sent_no_more_than_five_pdfs_at_once(project):
    project.decision(use="bedrock:nova", model=VISION)
    async with project.open() as harness:
        with pytest.raises(InputError, match="5 PDFs"):
            await harness.decide("infra", request(), actor=ANA, attachments=[INVOICE] * 6)


def test_a_model_that_takes_only_text_is_told_why_a_tools_picture_is_missing(project):
    (project.root / "label.png").write_bytes(LABEL.data)
    agent(project, tools=["scan"], code=SCAN)
    model = ScriptedModel(calls(call("scan")), "Done.")
    with temporary_harness(project.config, model=model) as harness:
        harness.run_sync("support", "Scan it.", actor=ANA)
    told = model.prompts[-1].messages[-1]
    assert (json.loads(told.text)["order"], list(told.attachments)) == (7, [])
    assert "vision = true" in told.text


def test_the_command_line_attaches_files_and_shows_their_names(project):
    (project.root / "LABEL.JPG").write_bytes(LABEL.data)
    project.decision({"text": answer()}, model=VISION).write("r.json", request())
    run = project.cli("decide", "infra", "r.json", "--attach", "LABEL.JPG", "--json").one["run"]
    shown = project.cli("show", run).out
    assert f"LABEL.JPG ({len(LABEL.data)} bytes)" in shown
    assert encoded(LABEL) not in shown


async def test_the_model_is_told_which_file_is_which(project):
    files = [Attachment(png(), "before.png"), Attachment(png(3), "after.png")]
    with served(project, "anthropic", Answer("Alike."), model=VISION) as server:
        async with project.open() as harness:
            await harness.run("support", "Compare them.", actor=ANA, attachments=files)
    blocks = [block.get("text", block["type"]) for block in server.requests[0].body["messages"][0]["content"]]
    assert blocks == ["Compare them.", "[before.png]", "image", "[after.png]", "image"]
