"""Roles at their tasks, and the gates that close them."""

import json
from base64 import b64encode

import pytest

from checkrein import Attachment

from support.agents import call, calls, final
from support.attachments import png
from support.projects import ANA, BO, says
from support.teams import (
    TEST,
    amend,
    approved,
    by,
    changed,
    git,
    heard,
    proposed,
    runs,
    simple,
    task,
    watched,
    writes,
)

ONCE = "limits = { verify_attempts = 1 }"
BROKEN = "def total(prices):\n    return 0\n"
GOOD = writes("engineer", "src/a.py", "A = 1\n")
JUDGE = '[gates.review]\nkind = "judge"\nmodel = "main"\n'
SUPPORTED = by("review", says({"reason": "It is there.", "verdict": "supported"}))


async def test_a_claim_of_success_on_failing_tests_closes_nothing(project):
    lying = writes("engineer", "src/prices.py", BROKEN)
    tasks = [task("a"), task("b", needs=["a"])]
    ended = await approved(simple(project, *lying, heavy=lying, tasks=tasks, team=ONCE).load())
    assert (ended.status, ended.verified, ended.branch, ended.output) == ("unverified", False, None, None)
    assert "tests failed" in ended.reason
    assert [one["status"] for one in ended.tasks] == ["unverified", "not_started"]


async def test_a_task_that_fails_on_the_light_model_starts_afresh_on_the_heavy_one(project):
    harness, prompts = watched(simple(project, *writes("engineer", "src/prices.py", BROKEN), heavy=GOOD, team=ONCE))
    done = await approved(harness)
    assert (done.status, done.tasks[0]["model"], len(done.tasks[0]["runs"])) == ("done", "main", 2)
    assert changed(project, done.branch) == ["src/a.py"]
    assert "tests failed" in heard(prompts, "engineer")


async def test_a_task_that_changed_nothing_is_not_done_though_the_gates_are_green(project):
    same = writes("engineer", "src/prices.py", "def total(prices):\n    return sum(prices)\n")
    ended = await approved(simple(project, *by("engineer", final()), heavy=same, team=ONCE).load())
    assert ended.status == "unverified"
    assert "No file has changed" in ended.reason


async def test_a_role_has_only_its_own_instructions_paths_and_commands(project):
    tries = calls(
        call("write_file", path="tests/test_prices.py", content=""),
        call("shell", command="echo > tests/test_prices.py"),
        call("shell", command="python -V && rm src/prices.py"),
        call("shell", command="""python -c 'open("tests/test_prices.py", "w"); open("notes.txt", "w")'"""),
    )
    harness, prompts = watched(simple(project, *by("engineer", tries), *GOOD, *by("engineer", final())))
    done = await approved(harness)
    told = heard(prompts, "engineer")
    assert told.count("tests/test_prices.py is not yours to change") == 2
    assert "rm is not among your commands" in told
    assert "were put back: notes.txt, tests/test_prices.py" in told
    assert "Carry out one task." in told
    assert "Write tests." not in told
    assert changed(project, done.branch) == ["src/a.py"]


async def test_a_gate_cannot_pass_on_a_file_that_git_ignores(project):
    hidden = [call("write_file", path="src/.gitignore", content="real.py\n")]
    hidden += [call("write_file", path="src/real.py", content="total = sum\n")]
    lines = [*by("engineer", calls(*hidden)), *writes("engineer", "src/prices.py", "from src.real import total\n")]
    ended = await approved(simple(project, *lines, heavy=lines, team=ONCE).load())
    assert ended.status == "unverified"
    assert "src.real" in ended.reason


async def test_a_weakened_test_goes_to_a_person_and_is_not_delivered_if_they_say_no(project):
    weak = writes("tester", "tests/test_prices.py", TEST.replace("total([1, 2])", "3"))
    harness = simple(project, *weak, tasks=[task("a", "tester")], team=ONCE).load()
    held = await approved(harness)
    [approval] = await harness.approvals()
    assert held.approvals == [approval.id]
    assert "+        self.assertEqual(3, 3)" in approval.preview["diff"]
    ended = await harness.reject(approval.id, actor=BO, resume=True)
    assert (ended.verified, ended.branch, ended.approvals) == (False, None, [])


async def test_a_script_that_changes_what_another_tasks_gate_protects_goes_to_a_person(project):
    more = '[gates.lint]\nkind = "command"\nrun = "true"\nprotect = ["src/lint.ini"]'
    lines = runs("engineer/1", """python -c 'open("src/lint.ini", "w")'""")
    harness = simple(project, *lines, *GOOD, tasks=[task("a"), task("b", gates=["lint"])], more=more).load()
    held = await approved(harness)
    [approval] = await harness.approvals()
    assert approval.args == {"src/lint.ini": "added"}
    assert [one["status"] for one in held.tasks] == ["unfinished", "done"]
    done = await harness.approve(approval.id, actor=BO, resume=True)
    assert changed(project, done.branch) == ["src/a.py", "src/lint.ini"]


async def test_a_plan_cannot_leave_out_the_teams_own_gates(project):
    lying, more = writes("engineer", "src/prices.py", BROKEN), '[gates.easy]\nkind = "command"\nrun = "true"'
    harness = simple(project, *lying, heavy=lying, tasks=[task("a", gates=["easy"])], team=ONCE, more=more).load()
    assert "tests failed" in (await approved(harness)).reason


@pytest.mark.parametrize(
    "changes",
    [
        [('run = "python', 'run = "true || python'), ('protect = ["tests/**"]', "")],
        [("[gates.tests]", '[gates.easy]\nkind = "command"\nrun = "true"\n[gates.old]'), ('["tests"]', '["easy"]')],
    ],
    ids=["weakened", "replaced"],
)
async def test_the_gates_are_those_of_the_runs_start(project, changes):
    simple(project, *writes("engineer", "src/prices.py", BROKEN), heavy=GOOD, team=ONCE)
    held = await proposed(amend(project, 'kind = "command"', 'kind = "command"\ntimeout = "90s"').load())
    for change in changes:
        amend(project, *change)
    done = await project.load().approve(held.approvals[0], actor=BO, resume=True)
    assert done.reason.startswith("Verified by tests,")
    assert changed(project, done.branch) == ["src/a.py"]


async def test_a_judge_comes_after_the_mechanical_gates_and_is_shown_the_diff(project):
    hiding = by("engineer", calls(call("write_file", path="src/.gitattributes", content="* -diff\n")))
    lines = [
        *hiding,
        *writes("engineer", "src/prices.py", BROKEN),
        *writes("engineer", "src/prices.py", "total = sum\n"),
    ]
    simple(project, *lines, heavy=SUPPORTED, more=JUDGE)
    harness, prompts = watched(amend(project, '["tests"]', '["review", "tests"]'))
    assert (await approved(harness)).status == "done"
    judged = [prompt for prompt in prompts if prompt.speaker == "review"]
    assert [prompt.task for prompt in judged] == ["1", ""]
    assert all("-    return sum(prices)\\n+total = sum" in prompt.messages[0].text for prompt in judged)


async def test_a_judge_that_is_switched_off_says_nothing_against_the_work(project):
    harness = simple(project, *GOOD, heavy=SUPPORTED, tasks=[task("a", gates=["review"])], team=ONCE, more=JUDGE).load()
    await harness.off("main", actor=BO)
    stopped = await approved(harness)
    assert stopped.status == "off"
    await harness.on("main", actor=BO)
    done = await harness.resume(stopped.run, actor=ANA)
    assert (done.status, done.tasks[0]["model"]) == ("done", "small")


async def test_tasks_wait_for_their_sign_offs_side_by_side(project):
    more = '[gates.look]\nkind = "human"\nfiles = "src/**"\nquestion = "Is it right?"'
    tasks = [task("a", gates=["look"]), task("b", gates=["look"])]
    harness = simple(project, *GOOD, *writes("engineer/2", "src/b.py", "B = 1\n"), tasks=tasks, more=more).load()
    held = await approved(harness)
    asked = await harness.approvals()
    assert len({approval.args["folder"] for approval in asked}) == len(held.approvals) == 2
    for approval in asked:
        await harness.approve(approval.id, actor=BO)
    [whole] = (await harness.resume(held.run, actor=ANA)).approvals
    await harness.approve(whole, actor=BO)
    assert (await harness.resume(held.run, actor=ANA)).status == "done"


async def test_a_task_sees_the_work_of_those_that_it_needs_and_of_no_other(project):
    look = by("engineer/3", calls(call("search_files", glob="*.py")))
    lines = [line for n in "1234" for line in writes(f"engineer/{n}", f"src/part{n}.py", "")]
    tasks = [task("a"), task("b"), task("c", needs=["a", "d"]), task("d")]
    harness, prompts = watched(simple(project, *look, *lines, tasks=tasks))
    done = await approved(harness)
    assert [f"part{n}.py" in heard(prompts, "engineer/3") for n in "124"] == [True, False, True]
    assert changed(project, done.branch) == [f"src/part{n}.py" for n in "1234"]
    assert git(project, "log", "--no-merges", "--format=%an", f"main..{done.branch}") == "Checkrein (engineer)\n" * 4


async def test_the_files_of_a_demand_reach_its_members_and_are_stored_once(project):
    harness, picture = simple(project, *GOOD, model="vision = true").load(), png()
    waiting = await harness.run(
        "product", "Make it look like this.", actor=ANA, attachments=[Attachment(picture, "a.png")]
    )
    sent = await harness.prompts(waiting.run)
    stored = json.dumps([await harness.show(run) for run in {prompt["run"] for prompt in sent}])
    await harness.close()
    assert len({prompt["run"] for prompt in sent}) > 1
    assert {tuple(prompt["messages"][0]["attachments"]) for prompt in sent} == {("a.png",)}
    assert stored.count(b64encode(picture).decode()) == 1
