"""An agent's run after its process has gone: unknown outcomes, two resumers, and today's rules."""

import asyncio

import pytest

from support.agents import agent, call, calls, effects, final
from support.projects import ANA, BO

CODE = """
from checkrein import Context


@tool(floor="auto_approve")
async def pay(amount: int, context: Context) -> str:
    note("pay", amount, context.idempotency_key)
    if context.deps:
        await context.deps.stall()
    return "paid"
"""
PAY = calls(call("pay", amount=5))
IDEMPOTENT = "[tools.pay]\nidempotent = true\n"


class Stall:
    """Holds a tool between its effect and its return."""

    def __init__(self):
        self.reached, self.go_on = asyncio.Event(), asyncio.Event()

    async def stall(self):
        self.reached.set()
        await self.go_on.wait()


def paying(project, *lines, more=""):
    return agent(project, *lines or (PAY, final()), tools=("pay", "refund"), code=CODE, more=more)


def rule(on, then, more=""):
    return f'[[rules]]\nid = "new"\non = "{on}"\nwhen = "args.amount > 1"\nthen = "{then}"\nreason = "New."\n{more}\n'


def add(project, text):
    project.config.write_text(project.config.read_text() + text)


async def interrupted(project):
    """The id of a run that was cut off after its effect, with no result on record."""
    stall = Stall()
    task = asyncio.create_task(project.load().run("support", "Pay.", actor=ANA, deps=stall))
    await stall.reached.wait()
    task.cancel()
    await asyncio.wait([task])
    [result] = await project.load().runs(name="support")
    assert result.status == "interrupted"
    return result.run


async def in_doubt(project):
    result = await project.load().resume(await interrupted(project), actor=ANA)
    [approval] = await project.load().approvals()
    assert (result.status, approval.unknown_outcome, len(effects(project))) == ("waiting", True, 1)
    return approval


async def test_an_unknown_outcome_is_never_retried_however_often_the_run_is_resumed(project):
    approval = await in_doubt(paying(project))
    assert "may still complete" in approval.reason
    assert (await project.load().resume(approval.run, actor=ANA)).approvals == [approval.id]
    assert len(effects(project)) == 1


@pytest.mark.parametrize(("happened", "times"), [(True, 1), (False, 2)])
async def test_a_person_says_that_it_happened_or_that_it_should_run_again(project, happened, times):
    approval = await in_doubt(paying(project))
    result = await project.load().approve(approval.id, actor=BO, happened=happened, resume=True)
    assert (result.status, result.history[0]["status"], len(effects(project))) == ("done", "done", times)


async def test_a_person_stops_the_run_and_the_model_is_not_asked_again(project):
    approval = await in_doubt(paying(project, PAY, PAY, final()))
    result = await project.load().reject(approval.id, actor=BO, resume=True)
    assert (result.status, result.steps, len(effects(project))) == ("rejected", 1, 1)


async def test_stopping_a_child_over_an_unknown_outcome_stops_its_parent_which_would_try_again(project):
    child = '[agents.billing]\nmodel = "main"\ninstructions = "Pay."\ntools = ["tools.py:pay"]'
    lines = calls(call("ask_billing", goal="Pay.")), PAY, final(), PAY | {"for": "billing"}
    approval = await in_doubt(agent(project, *lines, tools=("pay", "agent:billing"), code=CODE, more=child))
    result = await project.load().reject(approval.id, actor=BO, resume=True)
    assert (result.name, result.status, len(effects(project))) == ("support", "rejected", 1)


async def test_leave_to_run_again_is_good_for_one_more_try(project):
    approval, stall = await in_doubt(paying(project)), Stall()
    task = asyncio.create_task(project.load().approve(approval.id, actor=BO, resume=True, deps=stall))
    await stall.reached.wait()
    task.cancel()
    await asyncio.wait([task])
    result = await project.load().resume(approval.run, actor=ANA)
    assert (result.status, len(effects(project))) == ("waiting", 2)


async def test_an_idempotent_call_runs_again_with_the_same_key(project):
    run = await interrupted(paying(project, more=IDEMPOTENT))
    assert (await project.load().resume(run, actor=ANA)).status == "done"
    first, second = effects(project)
    assert first == second


@pytest.mark.parametrize(
    ("then", "now"), [("", IDEMPOTENT), (IDEMPOTENT, ""), (IDEMPOTENT, IDEMPOTENT + rule("pay", "reject"))]
)
async def test_a_call_runs_again_only_if_that_was_safe_then_and_is_allowed_now(project, then, now):
    run = await interrupted(paying(project, more=then))
    result = await paying(project, more=now).load().resume(run, actor=ANA)
    assert (result.status, len(effects(project))) == ("waiting", 1)


async def test_of_two_resumers_one_advances_and_the_other_says_so(project):
    run, stall = await interrupted(paying(project, more=IDEMPOTENT)), Stall()
    first = asyncio.create_task(project.load().resume(run, actor=ANA, deps=stall))
    await stall.reached.wait()
    second = await project.load().resume(run, actor=ANA)
    assert (second.status, second.reason) == ("running", "Another process is running it.")
    stall.go_on.set()
    assert ((await first).status, len(effects(project))) == ("done", 2)


async def test_resuming_a_finished_run_does_nothing(project):
    result = await paying(project).load().run("support", "Pay.", actor=ANA)
    assert await project.load().resume(result.run, actor=ANA) == result
    assert len(effects(project)) == 1


@pytest.mark.parametrize(
    ("new", "status", "call_status"),
    [
        (rule("refund", "reject"), "done", "rejected"),
        (rule("refund", "human_review", 'approvers = ["finance"]\n[groups]\nfinance = ["cy"]'), "waiting", "waiting"),
    ],
)
async def test_an_approved_call_is_ruled_on_again_by_todays_rules(project, new, status, call_status):
    harness = paying(project, calls(call("refund", order=7, amount=5)), final()).load()
    result = await harness.run("support", "Refund.", actor=ANA)
    await harness.approve(result.approvals[0], actor=BO)
    add(project, new)
    result = await project.load().resume(result.run, actor=ANA)
    assert (result.status, result.history[0]["status"], effects(project)) == (status, call_status, [])
