"""Triage, the council, the plan and its approval."""

import asyncio
import json

import pytest

from checkrein import ConfigError, Harness, InputError, NotAllowed
from checkrein.testing import Clock

from support.agents import call, calls
from support.projects import ANA, BO, CY, says
from support.teams import (
    amend,
    approved,
    by,
    changed,
    git,
    heard,
    opinion,
    plan,
    planned,
    proposed,
    rated,
    simple,
    task,
    team,
    watched,
    writes,
)

CHAIRS = ("security", "feasibility", "impact", "cost")


def rule(on, when, then, more=""):
    return f"[[rules]]\nid = 'mine'\non = 'product.{on}'\nwhen = '{when}'\nthen = '{then}'\nreason = 'Not so.'\n{more}"


async def test_a_simple_demand_has_no_council_and_only_the_light_model(project):
    harness = simple(project, *writes("engineer", "src/a.py", "A = 1\n")).load()
    done = await approved(harness)
    assert (done.status, done.verified, done.complexity, done.minutes) == ("done", True, "simple", None)
    assert done.output == {"branch": done.branch, "commit": git(project, "rev-parse", done.branch).strip()}
    assert changed(project, done.branch) == ["src/a.py"]
    assert [cost.model for cost in await harness.costs(by="model")] == ["small"]
    assert not any((project.root / ".checkrein/teams").iterdir())


@pytest.mark.parametrize(
    ("rating", "more"),
    [
        (rated("complex"), "[[allow]]\nid = 'all'\non = 'product.triage'\nwhen = 'true'"),
        (rated("simple"), rule("triage", 'demand.contains("constant")', "human_review")),
        (rated("trivial") * 2, ""),
    ],
    ids=["an allow entry cannot lower it", "a rule raises it", "no valid rating"],
)
async def test_a_complex_demand_goes_to_the_council_and_the_heavy_model(project, rating, more):
    heavy = [*opinion("cost"), *planned(task("a"))]
    held = await proposed(team(project, rating, heavy, team='council = ["cost"]', more=more).load())
    assert held.complexity == "complex"
    assert "| cost | support |" in held.minutes


@pytest.mark.parametrize(
    ("on", "when", "then", "status"),
    [
        ("triage", 'answer.complexity == "simple"', "reject", "rejected"),
        ("triage", "size(demand) < 50", "request_more_info", "needs_info"),
        ("plan", 'plan.tasks.exists(t, t.role == "engineer")', "reject", "rejected"),
    ],
)
async def test_a_rule_turns_down_a_demand_or_a_plan(project, on, when, then, status):
    ended = await simple(project, more=rule(on, when, then)).load().run("product", "Do it.", actor=ANA)
    assert (ended.status, ended.reason, ended.approvals) == (status, "Not so.", [])


async def test_the_group_that_a_rule_on_the_demand_names_approves_the_plan(project):
    more = rule("triage", "true", "human_review", "approvers = ['sec']\n[groups]\nsec = ['cy']")
    harness = team(project, rated(), planned(task("a")), team="council = []", more=more).load()
    [approval] = (await proposed(harness)).approvals
    with pytest.raises(NotAllowed, match="a member of sec"):
        await harness.approve(approval, actor=BO)
    assert (await harness.approve(approval, actor=CY)).approvals == []


async def test_the_chairs_sit_at_once_and_see_no_other_opinion(project):
    together, prompts = asyncio.Barrier(len(CHAIRS)), []

    async def heavy(prompt):
        prompts.append(prompt)
        if prompt.speaker == "architect":
            return json.dumps(plan(task("a")))
        if not prompt.turn:
            await asyncio.wait_for(together.wait(), 60)
        # The last to speak has had time to overhear the others.
        if prompt.speaker == "cost" and prompt.turn < 2:
            return calls([call("read_file", path="src/prices.py"), call("search_files", text="total")][prompt.turn])
        return {"text": opinion(prompt.speaker, summary=f"Said by {prompt.speaker}.")[0]["text"]}

    config = team(project, rated("complex")).load().config
    models = config.models | {"main": config.models["main"].model_copy(update={"use": heavy})}
    await proposed(Harness(config.model_copy(update={"models": models})))

    assert "return sum(prices)" in heard(prompts, "cost")
    for chair in CHAIRS:
        assert "Said by" not in heard(prompts, chair)
        assert f"Said by {chair}." in heard(prompts, "architect")
    assert {tool.name for prompt in prompts for tool in prompt.tools} == {"read_file", "search_files", "read_more"}


async def test_the_approver_sees_the_minutes_with_their_dissent_the_plan_and_the_most_it_can_cost(project):
    chairs = [
        *opinion("security", "oppose", "It *leaks*.\n# See [this](x) <img>"),
        *opinion("feasibility", "support_with_conditions", conditions=["Keep total."]),
        *opinion("impact"),
        *by("cost", {"stop": "refused"}),
    ]
    harness = team(project, rated("complex"), [*chairs, *planned(task("a"))], team="limits = { usd = 2 }").load()
    await proposed(harness)
    [approval] = await harness.approvals()
    minutes = approval.preview["minutes"]
    assert "- Condition: Keep total." in minutes
    assert minutes.partition("## Dissent\n\n")[2].splitlines() == [
        r"- security opposes: It \*leaks\*. # See \[this\](x) \<img\>",
        "- cost gave no opinion, which is not support.",
    ]
    assert (approval.args, approval.preview["most_usd"]) == (plan(task("a")), "2")


async def test_bad_plans_go_back_to_the_planner_with_the_reason(project):
    bad = {
        "wizard": [task("a", role="wizard")],
        "architect": [task("a", role="architect")],
        "in a circle": [task("a", needs=["b"]), task("b", needs=["a"])],
        "the id of no task": [task("a", needs=["z"])],
        "two tasks have the id": [task("a"), task("a")],
        "gates": [task("a", gates=[])],
        "exit 0": [task("a", gates=["exit 0"])],
        "run": [task("a") | {"run": "true"}],
    }
    drafts = [line for tasks in bad.values() for line in planned(*tasks)]
    harness, prompts = watched(team(project, [*rated(), *drafts, *planned(task("good"))]))
    held = await proposed(harness)
    assert [one["id"] for one in held.tasks] == ["good"]
    for why, prompt in zip(bad, prompts[2:], strict=True):
        assert why in prompt.messages[-1].text


async def test_a_plan_that_neither_model_can_make_ends_the_run(project):
    drafts = planned(task("a", role="wizard"))
    harness = team(project, [*rated(), *drafts], drafts, team="limits = { steps = 1 }").load()
    ended = await harness.run("product", "Do it.", actor=ANA)
    assert (ended.status, ended.cause, ended.steps) == ("failed", "no_plan", 2)


async def test_no_model_writes_or_runs_anything_before_a_person_approves(project):
    tries = by("architect", calls(call("write_file", path="src/a.py", content="A"), call("shell", command="touch b")))
    more = "[[allow]]\nid = 'all'\non = 'product.plan'\nwhen = 'true'"
    harness, prompts = watched(team(project, [*rated(), *tries, *planned(task("a"))], more=more))
    held = await proposed(harness)
    assert 'there is no tool "write_file"' in heard(prompts, "architect")
    assert 'there is no tool "shell"' in heard(prompts, "architect")
    assert (await harness.resume(held.run, actor=ANA)).approvals == held.approvals
    # The one check is that of the base.
    assert [receipt["run"] for receipt in await harness.receipts() if receipt["kind"] == "checked"] == [held.run]
    assert not [*project.root.rglob("a.py"), *project.root.rglob("b")]

    ended = await harness.reject(held.approvals[0], actor=BO, reason="Too dear.")

    assert (ended.status, ended.reason, ended.branch) == ("rejected", "Rejected by bo: Too dear.", None)
    assert git(project, "branch", "--format=%(refname:short)") == "main\n"
    assert not any((project.root / ".checkrein/teams").iterdir())


async def test_an_edit_of_the_plan_is_checked_afresh_and_is_what_is_carried_out(project):
    more = rule("plan", "size(plan.tasks) > 2", "reject")
    held = await proposed(simple(project, *writes("engineer", "src/a.py", "A = 1\n"), more=more).load())
    harness, prompts = watched(
        amend(project, "[gates.tests]", '[gates.late]\nkind="command"\nrun="true"\n[gates.tests]')
    )
    [approval] = held.approvals
    for unfit in (task("a", gates=[]), task("a", needs=["a"]), task("a", "architect"), task("a", gates=["late"])):
        with pytest.raises(InputError, match="the plan does not fit"):
            await harness.approve(approval, actor=BO, edit=plan(unfit))
    with pytest.raises(NotAllowed, match="the rules reject this edit"):
        await harness.approve(approval, actor=BO, edit=plan(*map(task, "abc")))

    done = await harness.approve(approval, actor=BO, edit=plan(task("b") | {"instructions": "Call it A."}), resume=True)

    assert (done.status, [one["id"] for one in done.tasks]) == ("done", ["b"])
    assert "Call it A." in heard(prompts, "engineer")


async def test_a_plan_that_nobody_answers_expires(project):
    harness = simple(project, team='approval_for = "1h"').load(clock=(clock := Clock()))
    held = await proposed(harness)
    clock.advance("61m")
    assert (await harness.approve(held.approvals[0], actor=BO, resume=True)).status == "expired"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('planner = "architect"', 'planner = "engineer"', "it can only read"),
        ('planner = "architect"', 'planner = "archtect"', "architect"),
        ('repo = "."', 'council = ["legal"]', "has no instructions"),
        ('repo = "."', 'chairs = { legal = "Licences." }', "would never be asked"),
        ('kind = "command"', 'kind = "command"\nblocking = false', "none could verify a task"),
        ('verify = ["tests"]', "verify = []", "verify"),
    ],
)
def test_a_team_that_could_not_keep_to_its_course_does_not_load(project, old, new, said):
    with pytest.raises(ConfigError, match=said):
        amend(team(project), old, new).load()


async def test_a_folder_that_is_in_no_commit_is_refused_before_any_model_is_asked(project):
    team(project).write("new/a.py", "")
    harness = amend(project, 'repo = "."', 'repo = "new"').load()
    with pytest.raises(ConfigError, match=r"teams\.product\.repo: a team works on what is committed"):
        await harness.run("product", "Do it.", actor=ANA)
    assert await harness.runs() == []


async def test_the_real_local_model_sits_as_a_council(project):
    team(
        project,
        [says({"complexity": "complex", "reason": ""})],
        team='council = ["security", "cost"]\nlimits = { steps = 1 }',
    )
    local = '"local:HuggingFaceTB/SmolLM2-360M-Instruct"\nmax_output_tokens = 48'
    harness = amend(project, '"scripted:heavy.jsonl"', local).load()
    try:
        result = await harness.run("product", "Add a discount to total.", actor=ANA)
    finally:
        await harness.close()
    assert (result.status, result.cause) in (("waiting", None), ("failed", "no_plan"), ("limit", "steps"))
    assert "## security" in result.minutes
    spoke = {
        cost.role for cost in await harness.costs(by=["role", "model"]) if cost.model == "main" and cost.tokens.output
    }
    assert spoke == {"security", "cost", "architect"}
    assert (await harness.audit_verify()).ok
