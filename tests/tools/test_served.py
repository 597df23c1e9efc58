"""A server's tools on the one path."""

import json
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import pytest

from checkrein.core.errors import ConfigError, InputError

from support.agents import agent, call, calls, final
from support.attachments import pdf, png
from support.projects import ANA, BO
from support.rigs import Rig

COMMAND = json.dumps([sys.executable, "-S", str(Path(__file__).with_name("wire_server.py"))])
TRUSTED = "trust_hints = true\n"
SECRET = 'env = { TOKEN = "token" }\n[secrets.token]\nenv = "SHOP_TOKEN"\n'
ECHO = calls(call("shop.echo", text="hello"))


def shop(project, *lines, tools=("mcp:shop",), more=""):
    return agent(project, *lines, final(), tools=tools, more=f"[mcp.shop]\ncommand = {COMMAND}\n{more}")


def rule(on, when):
    return f"[[rules]]\nid = 'careful'\non = '{on}'\nwhen = '{when}'\nthen = 'human_review'\n"


def called(project):
    heard = map(json.loads, (project.root / "heard.jsonl").read_text().splitlines())
    return [message["params"]["name"] for message in heard if message["method"] == "tools/call"]


async def run(project):
    harness = project.load()
    try:
        return await harness.run("support", "Help.", actor=ANA)
    finally:
        await harness.close()


def test_a_held_commit_is_edited_without_the_server_and_then_made_by_it(project):
    def git(*words):
        return subprocess.run(["git", *words], cwd=project.root, check=True, capture_output=True, text=True).stdout

    git("init")
    git("-c", "user.name=Ana", "-c", "user.email=ana@shop.example", "commit", "--allow-empty", "-m", "Begin")
    project.write("notes.txt", "hello")
    program, repo = project.root / "server", {"repo_path": str(project.root)}
    program.symlink_to(Path(sys.executable).with_name("mcp-server-git"))
    agent(
        project,
        calls(call("git.git_status", **repo), call("git.git_add", **repo, files=["notes.txt"])),
        calls(call("git.git_commit", **repo, message="stuff")),
        final(),
        tools=["mcp:git"],
        more=f'[mcp.git]\ncommand = ["./server"]\n{TRUSTED}[tools."git.git_add"]\nfloor = "auto_approve"',
    )
    held = project.load().run_sync("support", "Commit the notes.", actor=ANA)
    assert (held.status, git("log", "--format=%s")) == ("waiting", "Begin\n")

    away, approver = program.rename(project.root / "away"), project.load()
    [approval] = approver.approvals_sync()
    assert project.cli("approve", approval.id, "--edit", project.write("e.json", repo | {"message": 7})).code != 0
    approver.approve_sync(approval.id, actor=BO, edit=repo | {"message": "Add the notes"})
    away.rename(program)

    assert project.load().resume_sync(held.run, actor=ANA).status == "done"
    assert git("log", "--format=%s") == "Add the notes\nBegin\n"
    assert git("ls-tree", "--name-only", "HEAD") == "notes.txt\n"


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ("", "waiting"),
        (TRUSTED, "done"),
        ('[tools."shop.e*"]\nread_only = true', "done"),
        (TRUSTED + '[tools."shop.echo"]\nread_only = false', "waiting"),
        (TRUSTED + rule("shop.echo", 'args.text == "hello"'), "waiting"),
        (TRUSTED + rule("shop.*", 'tool == "shop.die"'), "done"),
    ],
)
async def test_hints_count_only_when_trusted_and_yield_to_tables_and_rules(project, more, status):
    assert (await run(shop(project, ECHO, more=more))).status == status
    assert called(project) == (["echo"] if status == "done" else [])


@pytest.mark.parametrize(("more", "status"), [("", "waiting"), ('[tools."shop.echo"]\nuntrusted = false', "done")])
async def test_results_are_untrusted_by_default(project, more, status):
    more = TRUSTED + rule("send_mail", "run.untrusted") + more
    shop(project, ECHO, calls(call("send_mail", to="a@b.example")), tools=["shop.echo", "send_mail"], more=more)
    assert (await run(project)).status == status


@pytest.mark.parametrize(
    ("tool", "more", "said"),
    [
        ("shop.eco", "", 'did you mean "echo"'),
        ("mcp:shp", "", 'did you mean "shop"'),
        ("mcp:shop", '[tools."shop.eco"]\nread_only = true', 'did you mean "shop.echo"'),
        ("mcp:shop", rule("shop.eco", "true"), 'did you mean "shop.echo"'),
        ("mcp:shop", rule("shop.echo", 'args.txt == "a"'), "args.text"),
        ("mcp:shop", 'env = { TOKEN = "tokn" }', r"not in \[secrets\]"),
    ],
)
async def test_a_misspelling_stops_the_run_before_any_call(project, tool, more, said):
    with pytest.raises(ConfigError, match=said):
        await run(shop(project, ECHO, tools=[tool], more=more))


async def test_a_tool_that_is_not_named_cannot_be_called(project):
    await run(shop(project, calls(call("shop.fail")), ECHO, tools=["shop.echo"], more=TRUSTED))
    assert called(project) == ["echo"]


async def test_one_tool_of_a_server_can_be_switched_off(project):
    harness = shop(project, calls(call("shop.fail")), ECHO, more=TRUSTED).load()
    with pytest.raises(InputError, match="no flow, tool or model"):
        await harness.off("shop.*", actor=BO)
    await harness.off("shop.echo", actor=BO)
    stopped = await harness.run("support", "Help.", actor=ANA)
    assert (stopped.status, called(project)) == ("off", ["fail"])
    with pytest.raises(InputError, match=r'did you mean "shop\.fail"'):
        await harness.off("shop.fial", actor=BO)
    await harness.off("shop.fail", actor=BO)
    await harness.on("shop.echo", actor=BO)
    assert (await harness.resume(stopped.run, actor=ANA)).status == "done"
    assert called(project) == ["fail", "echo"]


async def test_a_call_that_the_server_died_in_is_repeated_only_by_a_person(project):
    die = calls(call("shop.die"))
    result = await run(shop(project, die, die, more='[tools."shop.die"]\nfloor = "auto_approve"'))
    assert (result.status, called(project)) == ("waiting", ["die"])


async def test_a_secret_in_a_result_is_scrubbed(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-7f3a9c")
    result = await run(shop(project, calls(call("shop.leak")), more=TRUSTED + SECRET))
    record = str(await project.load().show(result.run))
    assert "[secret:token]" in record
    assert "made-up-7f3a9c" not in record


async def test_doctor_reports_each_server_and_starts_none(project, monkeypatch):
    async def examine():
        shop(project, more=SECRET + '[mcp.gone]\ncommand = ["no-such-server"]')
        return {found.check: f"{found.status}: {found.message}" for found in await project.load().doctor()}

    found = await examine()
    assert found["mcp.shop"] == 'problem: the secret "token" is empty; set the variable SHOP_TOKEN'
    assert found["mcp.gone"].startswith("problem: the program no-such-server was not found")
    monkeypatch.setenv("SHOP_TOKEN", "made-up-7f3a9c")
    assert (await examine())["mcp.shop"] == f"ok: {sys.executable}, with TOKEN"
    assert not (project.root / "heard.jsonl").exists()


def test_a_malformed_tool_is_left_out_and_the_servers_instructions_and_files_reach_the_model(project, caplog):
    picture = {"type": "image", "data": b64encode(png()).decode(), "mimeType": "image/png"}
    document = {"type": "resource", "resource": {"uri": "file:///a/bill.pdf", "blob": b64encode(pdf()).decode()}}
    command = json.dumps([*json.loads(COMMAND), "--odd"])
    lines = calls(call("shop.reply", content=[{"type": "text", "text": "Here."}, picture, document])), final()
    rig = Rig(
        project, *lines, tools=["mcp:shop"], model="vision = true", more=f"[mcp.shop]\ncommand = {command}\n{TRUSTED}"
    )
    assert rig.run().status == "done"
    prompt = rig.model.prompts[-1]
    assert (len(prompt.tools), caplog.text.count("is left out")) == (10, 4)
    assert "Echo before you reply." in prompt.instructions
    assert [file.media_type for file in prompt.messages[-1].attachments] == ["image/png", "application/pdf"]
    assert json.loads(prompt.messages[-1].text) == ["Here.", "[Attached: attachment.png]", "[Attached: bill.pdf]"]
