"""What a rule looked up is looked up again after any wait or edit, just before the effect."""

import pytest

from support.agents import effects
from support.projects import ANA, BO, CY, request
from support.rigs import statuses
from support.worlds import LOOKUP, PENDING_ONLY, RISKY, World, pay, pending, refund

SHIPPED = {"status": "shipped"}


def test_an_order_that_ships_while_a_person_is_asked_is_not_touched(project):
    world, deps = World(project, LOOKUP + PENDING_ONLY), {7: pending()}
    held = world.play(refund(), deps=deps)
    deps[7] = SHIPPED
    assert statuses(world.do("approve", *held.approvals, actor=BO, resume=True, deps=deps)) == ["rejected"]
    assert (effects(project), deps["looked"]) == ([], [7, 7])


def test_each_call_of_a_turn_sees_what_the_one_before_did(project):
    code = "@tool(floor='auto_approve')\ndef refund(order: int, amount: float, context: Context) -> None:\n"
    code += "    context.deps[order] = {'status': 'shipped'}"
    world = World(project, LOOKUP + PENDING_ONLY, code=code)
    assert statuses(world.play(refund(), pay(), deps={7: pending()})) == ["done", "rejected"]


def test_an_edit_is_looked_up_before_its_effect_and_not_by_the_approver(project):
    world, deps = World(project, LOOKUP + PENDING_ONLY), {7: pending(), 8: SHIPPED}
    held = world.play(refund(), deps=deps)
    answered = world.do("approve", *held.approvals, actor=BO, edit={"order": 8, "amount": 80}, deps=deps)
    assert (answered.status, deps["looked"]) == ("waiting", [7])
    assert statuses(world.do("resume", held.run, deps=deps)) == ["rejected"]
    assert (effects(project), deps["looked"]) == ([], [7, 8])


@pytest.mark.parametrize("named", ["", 'approvers = ["risk"]'])
def test_a_yes_does_not_cover_a_rule_that_fires_only_afterwards(project, named):
    world, deps = World(project, LOOKUP + RISKY + named), {7: pending()}
    held = world.play(refund(), deps=deps)
    deps[7] = pending(risk=9)
    again = world.do("approve", *held.approvals, actor=BO, resume=True, deps=deps)
    assert (again.status, effects(project)) == ("waiting", [])
    assert (world.waiting().lookups["order"]["risk"], world.waiting().needs) == (9, ["risk"] if named else [])
    assert world.do("approve", *again.approvals, actor=BO, resume=True, deps=deps).status == "done"
    assert effects(project) == [["refund", 7, 80]]


def test_only_those_whom_the_new_rule_names_are_asked_again(project):
    more = LOOKUP + RISKY + 'approvers = ["risk"]\n[tools.refund]\nconfirm = true'
    world, deps = World(project, more, flow='approvers = ["leads"]'), {7: pending()}
    held = world.play(refund(), deps=deps)
    deps[7] = pending(risk=9)
    world.do("approve", *held.approvals, actor=CY)
    world.do("approve", *held.approvals, actor=ANA, resume=True, deps=deps)
    assert (world.waiting().needs, world.waiting().confirm) == (["risk"], False)


@pytest.mark.parametrize("broken", [None, {}, {7: {"status": "lost"}}], ids=["no deps", "raises", "invalid"])
def test_a_look_up_that_fails_after_the_wait_never_means_yes(project, broken):
    world = World(project, LOOKUP + PENDING_ONLY)
    held = world.play(refund(), deps={7: pending()})
    assert statuses(world.do("approve", *held.approvals, actor=BO, resume=True, deps=broken)) == ["rejected"]


def test_the_time_is_read_again_too(project):
    world = World(project, "")
    closes = world.clock.stamp().replace("Z", "+00:00")
    late = f'now - timestamp("{closes}") > duration("1h")'
    rule = f"[[rules]]\nid = 'late'\non = 'refund'\nthen = 'reject'\nwhen = '{late}'"
    project.config.write_text(project.config.read_text() + rule)
    held = world.play(refund())
    world.clock.advance("2h")
    assert statuses(world.do("approve", *held.approvals, actor=BO, resume=True)) == ["rejected"]


def test_a_decision_with_no_act_is_not_done_until_it_has_been_ruled_afresh(project):
    project.write(
        "code.py", "from checkrein import Context\ndef frozen(context: Context) -> bool:\n    return context.deps"
    )
    more = '[lookups.frozen]\non = "infra"\nget = "code.py:frozen"\n'
    more += '[[rules]]\nid = "freeze"\non = "infra"\nwhen = "lookups.frozen"\nthen = "reject"'
    harness = project.decision(flow='floor = "human_review"', more=more).load()
    for id, frozen, status in (("a", True, "rejected"), ("b", False, "done")):
        held = harness.decide_sync("infra", request(id), actor=ANA, deps=False)
        assert harness.approve_sync(*held.approvals, actor=BO).status == "waiting"
        assert harness.resume_sync(held.run, actor=BO, deps=frozen).status == status


def test_a_guarded_function_is_ruled_afresh_after_its_approval(project):
    more = LOOKUP + PENDING_ONLY + RISKY + '[guard]\napproval_wait = "0s"'
    world, deps, paid = World(project, more), {7: pending()}, []

    def refund(order: int, amount: float) -> None:
        paid.append(order)

    with world.opened() as harness:
        guarded = harness.guard(refund, actor=ANA, deps=deps)
        for change, said in ((pending(), "waits"), (pending(risk=9), "waits"), (SHIPPED, "is (withheld)")):
            deps[7] = change
            assert said in str(guarded(7, 80))
            for approval in harness.approvals_sync():
                harness.approve_sync(approval.id, actor=BO)
        assert paid == []
        deps[7] = pending(risk=9)
        guarded(7, 80)
    assert paid == [7]
