import asyncio
import json
from datetime import date
from functools import partial
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from checkrein import Actor, ConfigError, Conflict, Context, InputError, NotAllowed, tool

from support.desks import NO_AUTH, PRODUCTION, Desk, events, rule, until
from support.projects import ANA, BO, answer, request


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.mark.parametrize(
    ("recommended", "given", "decision", "status"),
    [
        ("auto_approve", request(), "auto_approve", "done"),
        ("request_more_info", request(), "request_more_info", "needs_info"),
        ("human_review", request(), "human_review", "waiting"),
        ("reject", request(environment="production"), "reject", "rejected"),
        ("auto_approve", request(environment=" Production"), "human_review", "waiting"),
        ("request_more_info", request(environment="production"), "human_review", "waiting"),
        ("auto_approve", request(what="disable auth"), "reject", "rejected"),
    ],
)
def test_the_stricter_of_the_model_and_the_rules_stands(desk, recommended, given, decision, status):
    desk.recommend(recommended)
    result = desk.open(PRODUCTION, NO_AUTH).decide_sync("infra", given, actor=ANA)
    assert (result.recommended, result.decision, result.status) == (recommended, decision, status)
    assert result.overridden == (recommended != decision)
    assert (len(desk.acted), len(result.approvals)) == (status == "done", status == "waiting")


@pytest.mark.parametrize(
    ("line", "calls"),
    [
        ({"fault": "unavailable"}, 3),
        ({"text": "No.", "stop": "refused"}, 1),
        ("Looks fine to me!", 2),
        (json.dumps(answer(confidence=85)), 2),
        ({"text": json.dumps(answer()), "stop": "cut_off"}, 2),
    ],
)
@pytest.mark.parametrize(("what", "decision"), [("restart", "human_review"), ("disable auth", "reject")])
def test_without_a_valid_answer_the_rules_still_run_and_nothing_passes(desk, line, calls, what, decision):
    desk.line = line
    result = desk.open(NO_AUTH).decide_sync("infra", request(what=what), actor=ANA)
    assert (result.decision, result.recommended, result.output, result.overridden) == (decision, None, None, False)
    assert (len(desk.asked), desk.acted) == (calls, [])


def test_a_person_can_approve_what_the_model_never_answered(desk):
    desk.line = {"fault": "denied"}
    harness = desk.open(act=lambda request, answer: [request["id"], answer])
    held = harness.decide_sync("infra", request(), actor=ANA)
    with pytest.raises(InputError, match="one approval"):
        harness.approve_sync(held.approvals, actor=BO)
    assert harness.approve_sync(held.approvals[0], actor=BO, resume=True).effect == ["r1", None]
    assert len(desk.asked) == 1


@pytest.mark.parametrize(
    ("given", "said"),
    [(request(environment="prod"), '"staging", "production"'), (request(id=""), "needs id"), ([], "type object")],
)
def test_a_bad_request_is_refused_before_any_call(desk, given, said):
    harness = desk.open()
    with pytest.raises(InputError, match=said):
        harness.decide_sync("infra", given, actor=ANA)
    assert desk.asked == harness.runs_sync() == []


def test_a_decision_that_acts_starts_with_a_person_unless_it_is_allowed(desk):
    harness = desk.open(floor=None, allow=[{"id": "small", "on": "infra", "when": "input.amount < 5"}])
    given = [request("a", amount=1), request("b", amount=9), request("c")]
    assert [harness.decide_sync("infra", one, actor=ANA).status for one in given] == ["done", "waiting", "waiting"]


def test_the_floor_of_its_act_raises_a_decision_and_never_lowers_it(desk):
    for in_tool, in_flow in (("human_review", "auto_approve"), ("auto_approve", None)):
        harness = desk.open(act=tool(floor=in_tool)(lambda request: desk.act(request)), floor=in_flow)
        assert harness.decide_sync("infra", request(in_tool), actor=ANA).status == "waiting"
    assert desk.acted == []


def test_a_timeout_that_would_not_hold_fails_the_load(desk):
    with pytest.raises(ConfigError, match="has a timeout"):
        desk.open(act=tool(timeout="5s")(lambda request: None))


@pytest.mark.parametrize("error", [RuntimeError("no route"), Conflict("no route"), SystemExit("no route")])
def test_an_act_that_raises_fails_the_run_and_is_not_tried_again(desk, error):
    def apply(request):
        desk.act(request)
        raise error

    harness = desk.open(act=apply)
    result = harness.decide_sync("infra", request(), actor=ANA)
    assert result.status == "failed"
    assert "no route" in result.reason
    assert harness.resume_sync(result.run, actor=ANA).status == "failed"
    assert harness.decide_sync("infra", request(), actor=ANA).repeat
    assert len(desk.acted) == 1


def test_a_result_that_cannot_be_stored_is_still_a_success(desk):
    result = desk.open(act=lambda request: object()).decide_sync("infra", request(), actor=ANA)
    assert (result.status, result.effect) == ("done", None)


def plain(request, context: Context):
    context.deps.append(context)


async def leading(context: Context, request, /):
    context.deps.append(context)


def quoted(request, *, context: "Context | None" = None):
    context.deps.append(context)


def optional(request, context: "Optional[Context]" = None):  # noqa: F821
    context.deps.append(context)


@pytest.mark.parametrize("act", [plain, leading, quoted, optional])
def test_the_context_has_the_requester_and_the_deps_of_whoever_resumes(desk, act):
    harness, seen = desk.open(act=act, floor=None), []
    held = harness.decide_sync("infra", request(), actor=Actor("ana", tenant="acme"), deps="not these")
    assert harness.approve_sync(held.approvals[0], actor=BO, resume=True, deps=seen).status == "done"
    assert [(context.actor.id, context.actor.tenant, context.run) for context in seen] == [("ana", "acme", held.run)]


def test_the_answer_never_lands_in_an_option_of_the_act(desk):
    def apply(request, region, *, dry_run=False):
        return [region, dry_run]

    result = desk.open(act=partial(apply, region="north")).decide_sync("infra", request(), actor=ANA)
    assert result.effect == ["north", False]


@pytest.mark.parametrize("act", [lambda: None, lambda request, answer, more: None])
def test_an_act_that_cannot_be_called_fails_the_load(desk, act):
    with pytest.raises(ConfigError, match=r"decisions\.infra\.act.*must take"):
        desk.open(act=act)


class Change(BaseModel):
    id: str
    due: date
    replicas: int = 3


class Verdict(BaseModel):
    recommended_action: Literal["auto_approve", "reject"]


def test_with_pydantic_contracts_the_rules_see_defaults_and_the_act_gets_objects(desk):
    seen = []
    desk.line = '{"recommended_action": "auto_approve"}'
    many = rule("many", "input.replicas > 2")
    harness = desk.open(
        many, input=Change, answer=Verdict, act=lambda *, change, verdict: seen.append((change, verdict))
    )
    held = harness.decide_sync("infra", {"id": "c", "due": date(2030, 1, 2)}, actor=ANA)
    assert held.rules == ["many"]
    edit = Change(id="c", due=date(2030, 1, 3))
    harness.approve_sync(held.approvals[0], actor=BO, edit=edit, resume=True)
    assert seen == [(edit, Verdict(recommended_action="auto_approve"))]


def test_a_request_that_its_contract_no_longer_takes_is_not_acted_on(desk):
    class Smaller(Change):
        replicas: int = Field(le=2)

    held = desk.open(input=Change, floor=None).decide_sync("infra", {"id": "c", "due": "2030-01-02"}, actor=ANA)
    result = desk.open(input=Smaller, floor=None).approve_sync(held.approvals[0], actor=BO, resume=True)
    assert (result.status, desk.acted) == ("failed", [])
    assert "replicas" in result.reason


async def test_a_run_cancelled_during_its_model_call_is_receipted_and_never_acts(desk):
    harness, gate = desk.open(), desk.hold_answers()
    deciding = asyncio.create_task(harness.decide("infra", request(), actor=ANA))
    await until(lambda: desk.asked)
    [running] = await harness.runs(status="running")
    await desk.open().cancel(running.run, actor=BO, reason="wrong ticket")
    gate.set()
    result = await deciding
    assert (result.status, result.reason, desk.acted) == ("cancelled", "Cancelled by bo: wrong ticket", [])
    assert [facts["outcome"] for facts in events(harness, result.run, "answered")] == ["ok"]
    with pytest.raises(NotAllowed, match="already ended"):
        await harness.cancel(result.run, actor=BO)


def test_a_run_cancelled_during_its_act_keeps_the_result(desk):
    harness = desk.open(act=apply_and_cancel)
    result = harness.decide_sync("infra", request(), actor=ANA, deps=harness)
    assert (result.status, result.effect) == ("cancelled", "applied")
    assert "may have taken effect" in result.reason
    assert harness.audit_verify_sync().ok


def apply_and_cancel(request, context: Context):
    context.deps.cancel_sync(context.run, actor=BO)
    return "applied"


async def test_a_runs_id_approves_nothing_and_the_error_names_its_approval(desk):
    harness = desk.open(PRODUCTION)
    held = await harness.decide("infra", request(environment="production"), actor=ANA)

    with pytest.raises(InputError, match=f"waiting for {held.approvals[0]}$"):
        await harness.approve(held.run, actor=BO)
    assert len(await harness.approvals()) == 1


async def test_harnesses_in_one_process_do_not_touch_each_other(tmp_path):
    desks = [Desk(tmp_path / name) for name in "abc"]
    strict, lax, off = desks[0].open(PRODUCTION), desks[1].open(), desks[2].open()
    await off.off(all=True, actor=ANA)
    given = request(environment="production")
    results = await asyncio.gather(*(harness.decide("infra", given, actor=ANA) for harness in (strict, lax, off)))
    assert [(r.status, r.repeat) for r in results] == [("waiting", False), ("done", False), ("off", False)]
    with pytest.raises(InputError, match="no approval"):
        await lax.approve(results[0].approvals[0], actor=BO)
