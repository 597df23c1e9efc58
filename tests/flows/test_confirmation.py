"""`confirm` asks the run's own actor, and `preview` says what they are asked in a sentence."""

import asyncio

import pytest

from checkrein import Actor, ConfigError, NotAllowed, tool
from checkrein.manifest.text import manifest_sections

from support.agents import call, calls, effects, final
from support.projects import ANA, BO, CY
from support.rigs import Rig, statuses

REFUND = call("refund", order=7, amount=80)
CONFIRM = '[tools.refund]\nconfirm = true\nfloor = "auto_approve"\n'
PREVIEW = 'preview = "tools.py:describe"\n'
SUPERVISED = """
[groups]
supervisors = ["bo", "ana"]

[[rules]]
id = "large"
on = "refund"
when = "args.amount > 50"
then = "human_review"
approvers = ["supervisors"]
"""
DESCRIBE = """
from checkrein import Context

def describe(amount: float, input: dict, context: Context) -> str:
    return f"Refund {amount:.2f} to the card ending {context.deps[input['customer']]}"
"""
CARDS = {"deps": {"ana": "4242"}, "input": {"customer": "ana"}}


def refunding(project, more=CONFIRM, **settings):
    return Rig(project, calls(REFUND), final(), more=more, **settings)


def waiting(rig):
    (approval,) = rig.do("approvals")
    return approval


@pytest.mark.parametrize("verb", ["approve", "reject"])
@pytest.mark.parametrize("other", [BO, Actor("ana"), Actor("bo", "shop", ["the requester"])])
def test_nobody_but_the_runs_own_actor_can_answer(project, verb, other):
    rig, ana = refunding(project), Actor("ana", "shop")
    (approval,) = rig.run(actor=ana).approvals
    with pytest.raises(NotAllowed, match="for ana to confirm"):
        rig.do(verb, approval, actor=other, resume=True)
    assert (waiting(rig).confirm, waiting(rig).needs, effects(project)) == (True, [], [])
    assert rig.do("approve", approval, actor=ana, resume=True).status == "done"
    assert effects(project) == [["refund", 7, 80]]


def test_a_no_goes_back_to_the_model(project):
    rig = refunding(project)
    result = rig.do("reject", *rig.run().approvals, reason="Not that order.", resume=True)
    assert (statuses(result), effects(project)) == (["rejected"], [])


def test_no_allow_entry_lifts_it(project):
    assert refunding(project, CONFIRM + "[[allow]]\nid = 'all'\non = 'refund'\nwhen = 'true'").run().status == "waiting"


@pytest.mark.parametrize(("first", "second"), [(ANA, BO), (BO, ANA)])
def test_it_combines_with_a_group_in_either_order(project, first, second):
    rig = refunding(project, CONFIRM + SUPERVISED)
    (approval,) = rig.run().approvals
    assert rig.do("approve", approval, actor=first, resume=True).approvals == [approval]
    assert (waiting(rig).confirm, waiting(rig).needs) == ((False, ["supervisors"]) if first is ANA else (True, []))
    for refused in (first, CY):
        with pytest.raises(NotAllowed):
            rig.do("approve", approval, actor=refused)
    assert effects(project) == []
    assert rig.do("approve", approval, actor=second, resume=True).status == "done"
    assert effects(project) == [["refund", 7, 80]]


@pytest.mark.parametrize(("floor", "needs"), [("auto_approve", []), ("human_review", ["staff"])])
def test_the_flows_approvers_are_asked_only_where_more_than_a_confirmation_is_needed(project, floor, needs):
    more = CONFIRM.replace("auto_approve", floor) + '[groups]\nstaff = ["bo"]'
    rig = refunding(project, more, flow='approvers = ["staff"]')
    rig.run()
    assert (waiting(rig).confirm, waiting(rig).needs) == (True, needs)


def test_a_supervisors_edit_is_confirmed_afresh_and_without_the_old_sentence(project):
    rig = refunding(project, CONFIRM + PREVIEW + SUPERVISED, code=DESCRIBE)
    (approval,) = rig.run(**CARDS).approvals
    rig.do("approve", approval)
    rig.do("approve", approval, actor=BO, edit={"order": 7, "amount": 60}, resume=True)
    assert (waiting(rig).confirm, waiting(rig).preview, effects(project)) == (True, {}, [])
    rig.do("approve", approval, resume=True)
    assert effects(project) == [["refund", 7, 60]]


def test_an_unknown_outcome_is_for_the_flows_approvers(project):
    more = CONFIRM.replace("refund", "pay") + '[groups]\nstaff = ["bo"]'
    code = "import asyncio\nasync def pay() -> None:\n    asyncio.current_task().cancel()\n    await asyncio.sleep(1)"
    rig = Rig(project, calls(call("pay")), final(), tools=["pay"], code=code, flow='approvers = ["staff"]', more=more)
    parked = rig.run()
    with pytest.raises(asyncio.CancelledError):
        rig.do("approve", *parked.approvals, resume=True)
    (approval,) = rig.do("resume", parked.run).approvals
    assert (waiting(rig).unknown_outcome, waiting(rig).confirm, waiting(rig).needs) == (True, False, ["staff"])
    assert rig.do("approve", approval, actor=BO, happened=True, resume=True).status == "done"


def test_the_preview_is_shown_to_the_person_and_not_to_the_model(project):
    rig = refunding(project, CONFIRM + PREVIEW, code=DESCRIBE)
    (approval,) = rig.run(**CARDS).approvals
    assert waiting(rig).preview == {"text": "Refund 80.00 to the card ending 4242"}
    assert "to the card ending 4242" in project.cli("approvals").out
    assert rig.do("approve", approval, resume=True).status == "done"
    assert "4242" not in repr(rig.model.prompts)


def test_a_preview_that_fails_leaves_the_arguments(project, caplog):
    rig = refunding(project, CONFIRM + PREVIEW, code=DESCRIBE)
    rig.run()
    assert (waiting(rig).preview, waiting(rig).args) == ({}, REFUND["args"])
    assert "the preview describe gave nothing" in caplog.text


def test_a_preview_that_takes_what_the_call_lacks_fails_the_load(project):
    with pytest.raises(ConfigError, match='describe takes "amont", which refund does not have'):
        refunding(project, CONFIRM + PREVIEW, code="def describe(amont): ...").load()


def test_the_manifest_says_it_and_it_keeps_the_promise_to_decide_nothing(project):
    rig = refunding(project, tools=["refund"], flow='promises = { decides = "nothing" }')
    manifest = rig.load().manifest_sync("support")
    assert manifest["confirmations"] == ["support.refund"]
    assert not manifest["authority"]["actions"][0]["goes_ahead_without_a_person"]
    assert "always waits for the requester" in repr(manifest_sections(manifest))


def test_a_guarded_function_is_confirmed_by_its_own_actor(project):
    @tool(floor="auto_approve", confirm=True, preview=lambda amount: f"Pay {amount}")
    def pay(amount: int) -> str:
        return "paid"

    rig = refunding(project, '[guard]\napproval_wait = "0s"')
    harness = rig.load()
    guarded = harness.guard(pay, actor=ANA)
    assert "waits for a person" in guarded(5)
    assert (waiting(rig).confirm, waiting(rig).preview) == (True, {"text": "Pay 5"})
    with pytest.raises(NotAllowed):
        rig.do("approve", waiting(rig).id, actor=BO)
    rig.do("approve", waiting(rig).id)
    assert guarded(5) == "paid"
    harness.close_sync()


SIGN_IN_FIRST = """
[[rules]]
id = "look-first"
on = "refund"
when = '!run.calls.exists(c, c.tool == "lookup" && c.args.order == args.order)'
then = "request_more_info"
reason = "Look the order up first."
"""


@pytest.mark.parametrize("holds", ["", CONFIRM, SUPERVISED], ids=["floor", "confirmation", "rule"])
def test_a_call_that_lacks_something_goes_back_before_anyone_is_asked(project, holds):
    rig = Rig(project, calls(REFUND), final(), more=SIGN_IN_FIRST + holds)
    result = rig.run()
    assert (result.status, statuses(result), effects(project)) == ("done", ["rejected"], [])
    assert rig.told() == ["Error: this call was not run. Look the order up first."]
    kinds = {event["kind"]: event for event in rig.do("show", result.run)["events"]}
    assert "held" not in kinds
    assert kinds["ruled"]["rung"] == "human_review"


def test_an_edit_cannot_get_round_what_is_lacking(project):
    rig = Rig(project, calls(call("lookup", order=7), REFUND), final(), more=SIGN_IN_FIRST + CONFIRM)
    with pytest.raises(NotAllowed, match="Look the order up first"):
        rig.do("approve", *rig.run().approvals, edit={"order": 8, "amount": 80})
