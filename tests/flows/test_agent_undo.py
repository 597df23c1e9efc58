"""An undo reverses a run's effects, newest first, and lists those that have none."""

import pytest

from checkrein import InputError

from support.agents import call, calls, effects, final
from support.projects import BO
from support.rigs import Rig

FREE = '[tools.refund]\nfloor = "auto_approve"'
MAIL = call("send_mail", to="ana")
BOOKING = """
def release(seat: int, result: dict) -> None:
    if Path(__file__).with_name(f"jammed-{seat}").exists():
        raise OSError("it is jammed")
    note("release", result["booking"])

@tool(floor="auto_approve", undo=release)
def book(seat: int) -> dict:
    if seat < 0:
        raise ValueError("no such seat")
    return {"booking": f"b{seat}"}
"""
DYING = """
@tool(floor="auto_approve", undo=take_back)
async def pay(order: int, amount: float) -> None:
    raise Death("it died")

@tool(floor="auto_approve", undo=release)
async def hold(seat: int) -> None:
    raise Death("it died")

class Death(BaseException):
    pass
"""


def refund(order):
    return call("refund", order=order, amount=5)


def test_effects_are_reversed_newest_first_and_once(project):
    rig = Rig(project, calls(refund(1), MAIL, call("lookup", order=1)), calls(refund(2)), final(), more=FREE)
    result = rig.do("undo", rig.run().run)
    assert (result.status, result.output) == ("undone", None)
    assert result.reason.endswith("stay as they are: send_mail.")
    assert rig.do("undo", result.run).cause == "used"
    assert effects(project)[3:] == [["take_back", 2, 5], ["take_back", 1, 5]]
    assert rig.do("audit_verify").ok
    with pytest.raises(InputError, match="undone"):
        rig.do("resume", result.run, message="Again.")


def test_the_order_and_the_arguments_are_those_that_took_effect(project):
    rig = Rig(project, calls(refund(1), refund(2), refund(3)), final())
    first, second, third = rig.run().approvals
    rig.do("approve", third, actor=BO, edit={"order": 3, "amount": 2}, resume=True)
    rig.do("reject", second, actor=BO)
    rig.do("undo", rig.do("approve", first, actor=BO, resume=True).run)
    assert effects(project)[2:] == [["take_back", 1, 5], ["take_back", 3, 2]]


def test_an_undo_stops_at_a_failure_and_goes_on_from_there(project):
    rig = Rig(
        project, calls(*(call("book", seat=seat) for seat in (1, 2, -1, 3))), final(), tools=["book"], code=BOOKING
    )
    run, jam = rig.run().run, project.write("jammed-2", "")
    failed = rig.do("undo", run)
    assert (failed.status, effects(project)) == ("failed", [["release", "b3"]])
    assert "it is jammed" in failed.reason
    jam.unlink()
    assert rig.do("undo", run).status == "undone"
    assert [booking for _, booking in effects(project)] == ["b3", "b2", "b1"]


def test_with_nothing_to_reverse_it_lists_what_stays(project):
    rig = Rig(project, calls(MAIL), final())
    result = rig.do("undo", rig.run().run)
    assert (result.status, result.cause) == ("rejected", "nothing")
    assert "send_mail" in result.reason


def test_a_waiting_run_is_cancelled_first(project):
    rig = Rig(project, calls(call("book", seat=1), refund(1)), tools=["book", "refund"], code=BOOKING)
    run = rig.run().run
    with pytest.raises(InputError, match="cancel it first"):
        rig.do("undo", run)
    rig.do("cancel", run)
    assert (rig.do("undo", run).status, effects(project)) == ("undone", [["release", "b1"]])


def test_a_run_at_its_limit_can_be_undone_while_the_agent_is_off_and_then_stays_ended(project):
    rig = Rig(project, calls(refund(1)), calls(refund(2)), flow="limits = { steps = 1 }", more=FREE)
    run = rig.run().run
    rig.do("off", "support")
    assert rig.do("undo", run).status == "undone"
    rig.do("on", "support")
    rig.change("steps = 1", "steps = 9")
    assert rig.do("resume", run).status == "undone"
    assert effects(project) == [["refund", 1, 5], ["take_back", 1, 5]]


def test_a_run_whose_undo_got_halfway_says_so_and_names_what_stands(project):
    rig = Rig(project, calls(call("book", seat=1), call("book", seat=2)), final(), tools=["book"], code=BOOKING)
    run = rig.run().run
    project.write("jammed-1", "")
    for _ in range(2):
        rig.do("undo", run)
        result = rig.do("result", run)
        assert (result.status, result.output, result.verified) == ("failed", None, False)
        assert result.reason.startswith("The run is partly undone.")
        assert result.reason.endswith('These calls are still in effect: book {"seat":1}.')


def test_a_call_that_a_person_confirmed_is_reversed_unless_its_undo_needs_the_result(project):
    turns = calls(call("pay", order=1, amount=5)), calls(call("hold", seat=7)), final()
    rig = Rig(project, *turns, tools=["pay", "hold"], code=BOOKING + DYING)
    with pytest.raises(BaseException, match="it died"):
        rig.run()
    [run] = [one.run for one in rig.do("runs")]
    with pytest.raises(BaseException, match="it died"):
        rig.do("approve", rig.do("resume", run).approvals[0], actor=BO, happened=True, resume=True)
    rig.do("approve", rig.do("resume", run).approvals[0], actor=BO, happened=True, resume=True)
    result = rig.do("undo", run)
    assert (result.status, effects(project)) == ("undone", [["take_back", 1, 5]])
    assert result.reason.endswith('no result is on record for them: hold {"seat":7}.')


@pytest.mark.parametrize("ended_by", ["cancel", "cancel while asked", "reject"])
def test_a_reversal_of_unknown_outcome_is_not_repeated_by_the_next_undo(project, ended_by):
    code = """
async def unbook(seat: int) -> None:
    note("unbook", seat)
    raise Death("it died")

@tool(floor="auto_approve", undo=unbook)
def reserve(seat: int) -> None:
    pass
"""
    rig = Rig(project, calls(call("reserve", seat=1)), final(), tools=["reserve"], code=BOOKING + DYING + code)
    run = rig.run().run
    with pytest.raises(BaseException, match="it died"):
        rig.do("undo", run)
    asked = [] if ended_by == "cancel" else rig.do("resume", run).approvals
    if ended_by == "reject":
        rig.do("reject", asked[0], actor=BO, resume=True)
    else:
        rig.do("cancel", run)
    [approval] = rig.do("undo", run).approvals
    assert [one.id for one in rig.do("approvals")] == [approval]
    assert rig.do("approve", approval, actor=BO, happened=True, resume=True).status == "undone"
    assert (effects(project), rig.do("audit_verify").ok) == ([["unbook", 1]], True)
