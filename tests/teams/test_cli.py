"""A team as its user sees it."""

import json
import os
import re
import shlex
import stat
import subprocess
from pathlib import Path

import pytest

from tests.cli.test_running import ASKED, terminal  # noqa: F401

from support.agents import agent, call, calls, final
from support.teams import TEST, by, git, opinion, plan, planned, rated, task, team, writes

PRICED = "price = { input = 3, output = 15 }"
COUNCIL = 'council = ["security", "cost"]'
HOSTILE = "It leaks.\x1b[2J\nverdict     done"


def row(text, label):
    return re.search(rf"^  {label} +(.+?)\r?$", text, re.MULTILINE)[1]


def sitting(project, *work, **more):
    council = [*opinion("security", "oppose", HOSTILE, risks=["Keys."]), *opinion("cost")]
    return team(project, rated("complex"), [*council, *work], model=PRICED, team=COUNCIL, **more)


def test_a_demand_is_read_edited_delivered_accounted_for_and_pruned(project):
    sitting(project, *planned(task("a"), task("b", needs=["a"])), *writes("engineer", "src/a.py", "A = 1\n"))
    held = project.cli("run", "product", "Add a constant.", "--json").one
    minutes = Path(held["minutes_file"])
    assert "security opposes: It leaks." in held["minutes"]
    assert minutes.read_text() == held["minutes"].replace("\x1b", r"\x1b")
    assert stat.S_IMODE(minutes.stat().st_mode) == 0o600

    card = project.cli("approvals").out
    for shown in ("security: oppose", r"It leaks.\x1b[2J verdict done", "Risk: Keys.", "task 2      b: Do b"):
        assert shown in card
    assert "engineer, who may write src/**; after a; closed by tests" in card
    assert row(card, "cost") == f"at most $5 in all, of which ${held['cost_usd']} is spent"
    edit = shlex.split(row(card, "to edit").partition("checkrein ")[2])
    Path(edit[-1]).write_text(json.dumps(plan(task("only"))))
    assert project.cli("approvals").out == card
    ran = project.cli(*edit, "--resume", "--as", "bo")

    done = project.cli("show", held["run"], "--json").one
    tokens, [only] = done["tokens"], done["tasks"]
    assert (ran.code, row(ran.out, "rating"), row(ran.out, "minutes")) == (0, "complex", str(minutes))
    assert row(ran.out, "task 1") == f"done (engineer, main, ${only['cost_usd']}): Do only"
    assert (
        row(ran.out, "bill")
        == f"${done['cost_usd']}, for {tokens['input']:,} input and {tokens['output']} output tokens"
    )
    assert "+A = 1" in git(project, *shlex.split(row(ran.out, "review"))[1:])

    log = project.cli("show", held["run"]).out
    told = [
        "triage: complex",
        "security (main): oppose",
        "plan approved by bo, with an edit",
        "engineer/1: gate tests: passed",
    ]
    places = [log.index(line) for line in (*told, f"delivery: the branch {done['branch']}", "verdict: done")]
    assert places == sorted(places)
    assert re.search(rf"{only['runs'][0]} +engineer +1 +main +done", log)
    assert [child["role"] for child in done["children"]] == ["security", "cost", "architect", "engineer"]
    assert "intended" in project.cli("show", held["run"], "--json").out

    for group, value in {
        "project": project.root.name,
        "cycle": held["run"],
        "role": "engineer",
        "model": "small",
    }.items():
        table = project.cli("costs", "--by", group).out
        assert re.search(rf"^{value} ", table, re.MULTILINE)
        assert table.split()[-1] == f"${done['cost_usd']}"
    assert re.search(rf"^{held['run']} +1 .*\${only['cost_usd']}$", project.cli("costs", "--by", "task").out, re.M)

    project.cli("audit", "prune", "--older-than", "1ms")
    pruned = project.cli("show", held["run"]).out
    assert ("plan approved by bo" in pruned, "leaks" in pruned) == (True, False)
    assert list(minutes.parent.iterdir()) == []


def test_pruning_a_cancelled_demand_removes_its_worktrees(project):
    held = team(project, [*rated(), *planned(task("a"))]).cli("run", "product", "Add it.", "--json").one
    assert held["minutes_file"] is None
    assert row(project.cli("cancel", held["run"]).out, "task 1") == "not_started (engineer): Do a"
    project.cli("audit", "prune", "--older-than", "1ms")
    assert list(project.root.glob(".checkrein/teams/*")) == []


def test_in_a_terminal_tasks_are_told_apart_and_the_plan_opens_in_an_editor(project, terminal, monkeypatch):  # noqa: F811
    weaker = by(
        "tester", calls(call("edit_file", path="tests/test_prices.py", old="[1, 2]), 3", new="[]), 0")), final()
    )
    sitting(project, *planned(task("a")), *writes("engineer", "src/a.py", "A = 1\n"), *weaker)
    project.write("1.sh", "exit 1")
    project.write("2.sh", "true")
    project.write("3.sh", f"echo '{json.dumps(plan(task('a', 'architect')))}' > $1")
    project.write("4.sh", f"echo '{json.dumps(plan(task('a'), task('b', 'tester')))}' > $1")
    project.write("editor.sh", "echo >> count; exec sh $(($(wc -l < count))).sh $1")
    monkeypatch.setenv("VISUAL", "sh editor.sh")
    person = terminal("run", "product", "Add a constant.")
    for _ in range(4):
        person.on(ASKED, "e\n")
    assert person.on(ASKED, "a\n").end() == 0
    for shown in ("the editor exited with 1", "the plan is unchanged", 'it must be one of "engineer", "tester"'):
        assert shown in person.text
    for shown in ("triage: complex", "council: cost is reading", "task 2: tester, on the heavy model: Do b"):
        assert shown in person.text
    for shown in ("engineer/1:   1.1 write_file", "tester/2:   gate tests: passed", "whole: gate tests: passed"):
        assert shown in person.text
    assert row(person.text, "by") == "tester/2 of product"
    assert (
        "-        self.assertEqual(total([1, 2]), 3)\r\n              +        self.assertEqual(total([]), 0)"
        in person.text
    )
    assert "\x1b[2J" not in person.text


def test_a_diff_gives_way_to_the_arguments_once_they_are_edited(project):
    more = """
        [groups]
        one = ["ana"]
        two = ["bo"]
        [[rules]]
        id = "writes"
        on = "write_file"
        when = "true"
        then = "human_review"
        approvers = ["one", "two"]
    """
    agent(project, calls(call("write_file", path="a.py", content=TEST + "\x1b[2J")), tools=[], more=more)
    project.config.write_text(project.config.read_text().replace("tools = []", 'tools = ["workspace"]'))
    [approval] = project.cli("run", "support", "Write.", "--json").one["approvals"]
    card = project.cli("approvals").out
    assert ("+import unittest" in card, r"+\x1b[2J" in card, '"content"' in card) == (True, True, False)
    project.cli("approve", approval, "--as", "ana", "--edit", project.write("e.json", {"path": "a.py", "content": "B"}))
    card = project.cli("approvals").out
    assert ("unittest" in card, '"content": "B"' in card) == (False, True)


def checkups(project):
    return {one["check"]: (one["status"], one["message"]) for one in project.cli("doctor", "--json").lines}


def test_doctor_names_what_a_team_lacks(project, monkeypatch):
    found = checkups(team(project))
    assert {found[check][0] for check in ("sandbox", "git", "teams.product.repo", "teams.product.programs")} == {"ok"}
    # It is on the user's PATH, and so not on the sandbox's.
    project.write("bin/mine", "#!/bin/sh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.root / 'bin'}:{os.environ['PATH']}")
    project.config.write_text(project.config.read_text().replace("python -m unittest", "mine"))
    status, message = checkups(project)["teams.product.programs"]
    assert (status, "not found in the sandbox: mine;" in message) == ("problem", True)
    (project.root / ".git").rename(project.root / "gone")
    assert "is in no commit" in checkups(project)["teams.product.repo"][1]
    monkeypatch.setenv("PATH", str(project.root / "bin"))
    found = checkups(project)
    assert ("install bubblewrap" in found["sandbox"][1], found["git"][0]) == (True, "problem")


@pytest.mark.parametrize(("tools", "status"), [("[]", None), ('["workspace"]', "note")])
def test_doctor_speaks_of_the_sandbox_only_where_one_is_needed(project, tools, status):
    agent(project, tools=[], more="[sandbox]\nrun_without_a_sandbox = true")
    project.config.write_text(project.config.read_text().replace("tools = []", f"tools = {tools}"))
    found = checkups(project)
    assert (found.get("sandbox", [None])[0], "git" in found) == (status, False)


def test_init_writes_six_roles_and_its_first_steps_end_in_a_branch(project):
    steps = project.cli("init", "team", "--json").one
    roles = {"architect", "engineer", "data_engineer", "interface_designer", "security_specialist", "tester"}
    assert project.load().config.teams["product"].roles.keys() == roles
    who = {f"GIT_{role}_{key}": "ana" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    env = os.environ | who | {"GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(steps["first"], shell=True, cwd=project.root, env=env, check=True, capture_output=True)
    greet = "def greet(name):\n    return f\"Hello, {name or 'stranger'}!\"\n"
    project.script(*rated(), *planned(task("a")), *writes("engineer", "src/greeting.py", greet))
    project.config.write_text(project.config.read_text().replace('"local:', '"scripted:script.jsonl" # '))
    assert project.cli("doctor").code == 0
    held = project.cli(*shlex.split(steps["next"])[1:], "--json").one
    done = project.cli("approve", *held["approvals"], "--resume", "--json").one
    assert git(project, "show", f"{done['branch']}:src/greeting.py") == greet


def test_init_adds_only_the_configuration_to_a_repository_that_has_code(project):
    project.write("app.py", "")
    steps = project.cli("init", "team", "--json").one
    assert (steps["files"], steps["first"], steps["next"]) == (["checkrein.toml"], None, "checkrein check --sandbox")
