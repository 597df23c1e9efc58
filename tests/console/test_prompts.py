"""Attachments and prompts in the console and over HTTP."""

from base64 import b64encode
from hashlib import sha256

import pytest

from support.agents import agent, call, calls, final
from support.attachments import pdf, png
from support.consoles import serving

pytestmark = pytest.mark.asyncio(loop_scope="module")
FILES = {"<b>label</b>.png": png(240, 120), "invoice.pdf": pdf()}


@pytest.fixture
def console(project):
    with serving(agent(project, calls(call("lookup", order=7)), final(), model="vision = true").load()) as served:
        yield served


def start(console, files):
    attachments = [{"name": name, "data": data} for name, data in files.items()]
    return console.client("requester").post(
        "/v1/run/support", json={"goal": "Read <i>these</i>.", "attachments": attachments}
    )


async def test_a_runs_page_shows_its_files_and_what_each_call_was_sent(console, visit, accessible):
    run = start(console, {name: b64encode(data).decode() for name, data in FILES.items()}).json()["run"]
    page = await visit(console, "viewer", f"/runs/{run}")
    await page.wait_for_function("() => document.querySelector('.files img').naturalWidth === 240")
    await page.evaluate("document.querySelectorAll('.prompts details').forEach((one) => (one.open = true))")
    text = await page.inner_text(".prompts")
    parts = ("Help the customer.", "Find an order.", "Read <i>these</i>.", "<b>label</b>.png", "ana@shop.example")
    assert [text.count(part) for part in parts] == [1] * 5
    await accessible(page)


async def test_a_file_is_given_only_to_who_may_read_the_run_and_is_never_taken_from_a_path(console, project):
    run = start(console, {"invoice.pdf": b64encode(FILES["invoice.pdf"]).decode()}).json()["run"]
    address = f"/runs/{run}/attachments/{sha256(FILES['invoice.pdf']).hexdigest()}"
    found = console.client("viewer").get(address)
    assert (found.content, found.headers["content-disposition"][:10]) == (FILES["invoice.pdf"], "attachment")
    console.add("stranger", "viewer", tenant="other")
    assert console.client("stranger").get(address).status_code == 404
    assert len(console.client("viewer").get(f"/v1/runs/{run}/prompts").json()) == 2
    (project.root / "a.png").write_bytes(png())
    assert start(console, {"a.png": str(project.root / "a.png")}).status_code == 422
