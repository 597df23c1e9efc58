from checkrein.flows.guard.session import GuardSession

from support.projects import ANA, BO

RULES = """
[[rules]]
id = "clean"
on = "shell"
when = 'command.program == "git" && "clean" in command.args'
then = "human_review"
"""


async def test_an_approved_call_passes_once_in_any_session(project):
    project.write("checkrein.toml", RULES)
    harness = project.load()
    one, other = (GuardSession(harness._kernel, harness._project.guard, "codex", id, ANA) for id in "ab")
    call = {"tool": "shell", "args": {"command": "ls && git clean -f"}}
    assert (await one.judge({"tool": "shell", "args": {"command": "ls | head"}})).outcome == "passed"
    held = await one.judge(call)
    assert (await one.judge(call)) == held
    assert [approval.rules for approval in await harness.approvals()] == [["clean"]]

    await harness.approve(held.approval, actor=BO)

    assert [(await other.judge(call)).outcome for _ in "12"] == ["passed", "held"]
    assert (await harness.audit_verify()).ok
    assert not (await harness.policy_replay()).stricter
