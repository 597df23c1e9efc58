"""Standing approvals. The lines are ruled on, and never run."""

import asyncio

import pytest

from checkrein import InputError, NotAllowed, tool
from checkrein.testing import Clock

from support.hosts import Host, sample_project
from support.projects import ANA, BO, CY

PUSH = "git push --force"


@pytest.fixture
async def codex(project, database):
    sample_project(project)
    host = Host(project, "codex")
    yield host
    await host.hooks.close()


@pytest.fixture
async def harness(project, codex):
    harness = project.load()
    yield harness
    await harness.close()


async def stand(harness, host, line, **options):
    id = (await host.shell(line)).approval
    await harness.approve(id, actor=BO, always=True, **options)
    return id


async def decisions(host, *lines, **fields):
    return [(await host.shell(line, **fields)).decision for line in lines]


@pytest.mark.databases("sqlite", "postgres")
async def test_it_covers_the_same_call_in_any_session_until_it_is_withdrawn(project, harness, codex):
    id = await stand(harness, codex, PUSH)

    assert await decisions(codex, PUSH, PUSH) + await decisions(Host(project, "claude", "s2"), PUSH) == ["pass"] * 3
    [listed] = await harness.standing_approvals()
    assert (listed.id, listed.args, listed.rules, listed.approved_by) == (
        id,
        {"command": PUSH},
        ["git.force-push"],
        ["bo"],
    )
    assert id in (await asyncio.to_thread(project.cli, "approvals", "--standing")).out
    assert (await harness.reject(id, actor=CY)).cause == "withdrawn"
    assert (await decisions(codex, PUSH), await harness.standing_approvals()) == (["deny"], [])
    assert (await harness.audit_verify()).ok


async def test_it_covers_no_other_call_folder_or_actor(project, harness, codex):
    await stand(harness, codex, PUSH)
    payload = codex.payload("PreToolUse", tool_name="Bash", tool_input={"command": PUSH})

    assert (
        await decisions(codex, f"{PUSH} origin") + await decisions(codex, PUSH, cwd=str(project.root / "src"))
        == ["deny"] * 2
    )
    assert "deny" in (await codex.hooks.answer("codex", payload, cwd="/", actor=CY)).stdout


async def test_it_does_not_cover_other_facts_and_holds_again_when_they_return(project, harness, codex):
    await stand(harness, codex, "rm -rf src")
    extra = project.write("src/new.py", "")
    assert await decisions(codex, "rm -rf src") == ["deny"]

    extra.unlink()
    assert await decisions(codex, "rm -rf src") == ["pass"]


@pytest.mark.parametrize("then", ["human_review", "reject"])
async def test_it_does_not_cover_another_rule(project, harness, codex, then):
    await stand(harness, codex, PUSH)
    rule = f'[[rules]]\nid = "new"\non = "shell"\nwhen = "true"\nthen = "{then}"'
    project.config.write_text(f"{project.config.read_text()}\n{rule}")

    assert await decisions(Host(project, "codex"), PUSH) == ["deny"]


async def test_it_does_not_pass_a_quota(project, codex):
    quota = '[[quotas]]\nid = "calls"\non = "shell"\nlimit = 2\nwindow = "1d"\nthen = "human_review"'
    project.config.write_text(f"{project.config.read_text()}\n{quota}")
    harness, host = project.load(), Host(project, "codex")
    await stand(harness, host, PUSH)

    assert await decisions(host, PUSH, PUSH, PUSH) == ["pass", "pass", "deny"]
    with pytest.raises(NotAllowed, match="only once"):
        await stand(harness, host, PUSH)


@pytest.mark.parametrize("line", ["echo > checkrein.toml", "checkrein off guard", "$tool run"])
async def test_the_guard_itself_and_what_cannot_be_read_never_stand(harness, codex, line):
    with pytest.raises(NotAllowed, match="only once"):
        await stand(harness, codex, line)

    [waiting] = await harness.approvals()
    assert not (await harness.approval(waiting.id)).can_stand


async def test_a_call_that_the_host_prompted_for_is_named_by_its_number(project, harness):
    claude = Host(project, "claude")
    await claude.tool("Grep", search := {"pattern": "KEY", "path": ".env"})
    [call] = (await harness.show((await harness.runs())[0].run))["account"]["calls"]

    ran = await asyncio.to_thread(project.cli, "approve", call["approval"], "--always", "--for", "2h")

    assert (ran.code, call["rules"], (await claude.tool("Grep", search)).decision) == (0, ["secrets.read"], "pass")


@pytest.mark.parametrize(
    "options", [{"always": True, "lasts": "2y"}, {"always": True, "lasts": "400d"}, {"lasts": "1d"}]
)
async def test_a_wrong_duration_approves_nothing(harness, codex, options):
    with pytest.raises(InputError):
        await harness.approve((await codex.shell(PUSH)).approval, actor=BO, **options)

    assert await decisions(codex, PUSH) == ["deny"]


@pytest.fixture
async def timed(project):
    project.write("checkrein.toml", '[guard]\napproval_wait = "0s"\n[groups]\nops = ["bo"]')
    harness = project.load(clock=(clock := Clock()))
    yield harness, clock
    await harness.close()


async def test_it_expires_and_leaves_no_single_use_behind(timed):
    harness, clock = timed

    def restart() -> str:
        return "restarted"

    guarded = harness.guard(restart, actor=ANA)
    await guarded_call(guarded)
    await harness.approve((await harness.approvals())[0].id, actor=BO, always=True, lasts="1h")
    assert [await guarded_call(guarded), await guarded_call(guarded)] == ["restarted"] * 2

    clock.advance("1h")
    assert "waits for a person" in await guarded_call(guarded)


async def guarded_call(guarded):
    return await asyncio.to_thread(guarded)


async def test_it_covers_neither_an_unknown_outcome_nor_a_confirmation(timed):
    harness, _ = timed

    @tool(timeout=0.01)
    async def pay() -> None:
        await asyncio.Event().wait()

    @tool(floor="auto_approve", confirm=True)
    async def send() -> None: ...

    await harness.guard(pay, actor=ANA, session="s")()
    await harness.approve((await harness.approvals())[0].id, actor=BO, always=True)
    assert "did not finish" in await harness.guard(pay, actor=ANA, session="s")()
    assert "waits for a person" in await harness.guard(pay, actor=ANA, session="s")()
    await harness.guard(send, actor=ANA)()

    waiting = await harness.approvals()
    assert len(waiting) == 2
    for approval in waiting:
        with pytest.raises(NotAllowed, match="only once"):
            await harness.approve(approval.id, actor=ANA, always=True)
