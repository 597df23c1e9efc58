"""Look-ups and quotas on the calls that a hook rules on, and that its host then makes."""

import asyncio

from checkrein.flows.guard.session import GuardSession
from checkrein.harness import project_of

from support.projects import ANA, BO

PUSHES = """
[[quotas]]
id = "pushes"
on = "shell"
amount = 'command.program == "git" && "push" in command.args ? 1 : 0'
limit = 2
window = "1h"
"""
FILES = '[[quotas]]\nid = "files"\non = "write_file"\nlimit = 3\nwindow = "1h"\nthen = "reject"'
FREEZE = """
[lookups.frozen]
on = "shell"
get = "freeze.py:frozen"

[[rules]]
id = "freeze"
on = "shell"
when = "lookups.frozen"
then = "human_review"
"""


def judge(harness, *calls):
    """Each time in a new session, from a host that has a prompt of its own."""
    loaded = project_of(harness)
    return asyncio.run(GuardSession(loaded.kernel, loaded.guard, "host", None, ANA).judge(*calls, can_ask=True))


def shell(command):
    return {"tool": "shell", "args": {"command": command}}


def load(project, text):
    project.config.write_text(text)
    return project.load()


def test_each_command_of_a_line_counts_across_sessions(project):
    harness = load(project, PUSHES)
    lines = ["git push && git push", "ls", "git push"]
    assert [judge(harness, shell(line)).outcome for line in lines] == ["passed", "passed", "held"]
    (held,) = harness.approvals_sync()
    assert held.quotas[0]["total"] == "3"
    harness.approve_sync(held.id, actor=BO)
    assert [judge(harness, shell(line)).outcome for line in ("git push", "git push", "ls")] == [
        "passed",
        "held",
        "passed",
    ]
    assert harness.audit_verify_sync().ok


def test_calls_that_happen_together_count_together_or_not_at_all(project):
    harness, write = load(project, FILES), {"tool": "write_file", "args": {}, "paths": ["a"]}
    outcomes = [judge(harness, *[write] * count).outcome for count in (2, 2, 1, 1)]
    assert outcomes == ["passed", "rejected", "passed", "rejected"]


def test_a_call_that_was_looked_up_is_not_left_to_the_hosts_prompt(project):
    project.write("freeze.py", "def frozen(command: str) -> bool:\n    return command == 'deploy'")
    harness = load(project, FREEZE)
    assert [judge(harness, shell(line)).outcome for line in ("ls", "deploy")] == ["passed", "held"]
    assert harness.approvals_sync()[0].lookups == {"frozen": True}
