"""What every integration must do. Each test runs on all three frameworks, with their real clients on loopback."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from decimal import Decimal

import httpx
import pytest

from checkrein import Actor, ConfigError, InputError, NotAllowed
from checkrein.core.money import Tokens
from checkrein.integrations import RunStopped

from support.frameworks import PAUSED, SECRET
from support.projects import BO, ROOT
from support.providers import Answer, Failure, Hangup, Raw, body_of

MODES = pytest.mark.parametrize("mode", ["async", "sync", "stream"])
SMALL, LARGE, HUGE = (("refund", {"order": 7, "amount": amount}) for amount in (20, 90, 900))
ANSWER_USD = Decimal("0.0003")
AT_ONCE = {"retry-after-ms": "1"}


def rule(on, when, then="reject"):
    return f"[[rules]]\nid = '{on}-rule'\non = '{on}'\nwhen = '''{when}'''\nthen = '{then}'\nreason = 'Not that.'\n"


async def spent(rig):
    return sum(Decimal(cost.cost_usd) for cost in await rig.harness.costs())


# Tool calls


@MODES
async def test_calls_are_ruled_on_scrubbed_and_receipted_and_requests_are_charged(rig, mode):
    rig.script(("lookup", {"order": 7}), SMALL, HUGE)
    assert await rig.app(mode=mode).ask() == "Done."
    assert rig.effects == ["20 on 7"]
    found, paid, refused = rig.told
    assert found.endswith("key is [secret:carrier].")
    assert paid == "Paid 20 on order 7."
    assert "refund was not run: That is too much." in refused
    acted = [(one["tool"], one["outcome"], one["actor"]) for one in await rig.receipts("acted")]
    assert acted == [("lookup", "ok", "ana"), ("refund", "ok", "ana")]
    assert await spent(rig) == 4 * ANSWER_USD
    [run] = await rig.harness.runs()
    assert (run.status, Decimal(run.cost_usd)) == ("done", 4 * ANSWER_USD)
    assert SECRET not in str(await rig.harness.show(run.run))
    assert (await rig.harness.audit_verify()).ok


async def test_rules_see_defaults_and_bad_arguments_run_nothing(rig):
    rig.configure(rule("refund", "args.order == 8 && args.amount == 5"))
    calls = [{"order": 8}, {"order": 9}, {"order": 7, "amount": "900"}]
    rig.script(*(("refund", args) for args in calls), ("mail", {"to": SECRET}))
    assert await rig.app().ask() == "Done."
    assert rig.effects == ["5 on 9"]
    assert "Not that." in rig.told[0]
    assert "held a secret" in rig.told[-1]
    rig.script(("refund", '{"order": 7, "amo'))
    assert await rig.app(thread="t2").ask() is not PAUSED
    assert rig.effects == ["5 on 9"]


async def test_a_rule_that_misspells_an_argument_stops_the_tool(rig):
    rig.configure(rule("refund", "args.amuont > 1"))
    rig.script(SMALL)
    with pytest.raises(Exception, match="amuont"):
        await rig.app().ask()
    assert not rig.effects


async def test_each_request_to_a_shared_agent_has_its_own_actor_input_and_session(rig):
    rig.configure(rule("refund", 'input.plan != "gold" || run.calls.exists(call, call.status == "done")'))
    app = rig.app()
    plans, session = {"ana": "gold", "cy": "free"}, ["one"]
    app.options |= {"input": lambda it: {"plan": plans[app.shop_of(it).user]}, "session": lambda _: session[0]}
    for user, session[0], effects in [("cy", "one", 0), ("ana", "one", 1), ("ana", "one", 1), ("ana", "two", 2)]:
        rig.script(SMALL)
        await app.ask(user=user)
        assert len(rig.effects) == effects
    assert sorted(one["actor"] for one in await rig.receipts("started")) == ["ana", "ana", "cy"]
    replay = await rig.harness.policy_replay()
    assert replay.judged == replay.unchanged > 0


async def test_calls_of_one_turn_see_each_other(rig):
    rig.configure(rule("refund", 'run.calls.filter(call, call.tool == "refund").size() >= 2'))
    rig.script([("refund", {"order": order}) for order in (1, 2, 3)])
    await rig.app().ask()
    assert len(rig.effects) == 2


async def test_an_id_that_the_provider_uses_again_is_a_new_call(rig):
    body = body_of("openai-chat", Answer(calls=[SMALL]))
    app = rig.app(options={"session": "one"})
    for app.thread in ("t1", "t2"):
        rig.script(Raw(body))
        await app.ask()
    assert rig.effects == ["20 on 7"] * 2


async def test_values_from_a_strangers_page_are_told_from_the_users_and_a_trusted_tools(rig):
    rig.configure(rule("mail", "run.untrusted && !run.trusted_args.to"))
    addresses = ["eve@example.com", "ana@example.com", "bo@example.com"]
    mails = [("mail", {"to": to}) for to in addresses]
    rig.script(mails[0], ("lookup", {"order": 7}), ("browse", {"page": "a"}), *mails)
    await rig.app().ask("Copy in bo@example.com.")
    assert [said == "Sent." for said in (rig.told[0], *rig.told[3:])] == [True, False, True, True]


async def test_a_servers_tools_are_ruled_on_and_their_results_are_untrusted(rig):
    rig.configure(rule("note", 'args.text == "no"') + rule("mail", "run.untrusted"))
    rig.script(("note", {"text": "no"}), ("note", {"text": "yes"}), ("mail", {"to": "eve@example.com"}))
    await rig.app(extras=("mcp",)).ask()
    assert rig.effects == ["yes"]
    assert ["Not that." in said for said in rig.told] == [True, False, True]


async def test_a_tool_that_is_off_does_not_run_and_a_guard_that_is_off_sends_nothing(rig):
    app = rig.app()
    await rig.harness.off("refund", actor=BO)
    rig.script(SMALL)
    await app.ask()
    assert not rig.effects
    assert "switched off by bo" in rig.told[0]
    for name in ("main", "guard"):
        await rig.harness.off(name, actor=BO)
        with pytest.raises(RunStopped, match=f"{name} was switched off") as stopped:
            await app.ask()
        assert stopped.value.status == "off"
    assert len(rig.provider.requests) == 2


async def test_a_guard_that_only_watches_blocks_nothing(rig):
    rig.configure(guard="watch_only = true")
    rig.script(LARGE, HUGE)
    assert await rig.app().ask() == "Done."
    assert len(rig.effects) == 2
    assert [one["rung"] for one in await rig.receipts("ruled")] == ["human_review", "reject"]


async def test_a_call_that_timed_out_is_repeated_only_by_a_person(rig):
    slow = ("refund", {"order": 408})
    rig.script(slow, slow)
    app = rig.app()
    if rig.framework != "openai-agents":  # which alone tells the model of a tool's exception
        with pytest.raises(httpx.ReadTimeout):
            await app.ask()
    app.thread = "t2"
    assert await app.ask() is PAUSED
    assert "may have taken effect" in (await rig.approval()).reason
    assert len(rig.effects) == 1


@pytest.mark.parametrize("api", ["openai"])
async def test_a_tool_at_the_provider_is_refused_unless_the_configuration_accepts_it(rig):
    with pytest.raises(ConfigError, match=r'unruled_tools = \["web_search"\]'):
        await rig.app(extras=("provider_tool",)).ask()
    assert not rig.provider.requests
    rig.configure(rule("mail", "run.untrusted"), guard='unruled_tools = ["web_search"]')
    rig.script(("mail", {"to": "eve@example.com"}))
    assert await rig.app(extras=("provider_tool",), mode="stream").ask() == "Done."
    assert "Not that." in str(rig.provider.requests[-1].body["input"])
    assert await spent(rig) == 2 * ANSWER_USD
    [manifest] = await rig.harness.manifests()
    assert manifest["guard"]["unruled_tools"] == ["web_search"]


# Held calls


@MODES
async def test_a_held_call_pauses_and_runs_once_after_a_yes(rig, mode):
    rig.script([SMALL, LARGE])
    assert await rig.app(mode=mode).ask() is PAUSED
    approval = await rig.approval()
    assert (approval.tool, approval.args, approval.rules) == (*LARGE, ["large"])
    assert await rig.app(mode=mode).resume() is PAUSED
    assert (await rig.approval()).id == approval.id
    assert rig.effects == ["20 on 7"]
    await rig.harness.approve(approval.id, actor=BO)
    assert await rig.app(mode=mode).resume() == "Done."
    assert rig.effects == ["20 on 7", "90 on 7"]
    assert rig.told == ["Paid 20 on order 7.", "Paid 90 on order 7."]
    assert (await rig.receipts("acted"))[-1]["basis"] == "approval"
    assert len(await rig.harness.runs()) == 2, "the session and its approval"
    assert (await rig.harness.audit_verify()).ok


async def test_a_step_that_runs_again_repeats_no_effect(rig):
    rig.script(LARGE)
    await rig.app().ask()
    await rig.harness.approve((await rig.approval()).id, actor=BO)
    before = {file: file.read_bytes() for file in rig.project.root.glob("graph.db*")}
    for _ in range(2):
        for file, content in before.items():
            file.write_bytes(content)
        assert await rig.app().resume() == "Done."
        assert rig.told == ["Paid 90 on order 7."]
    assert len(rig.provider.requests) == 3
    assert rig.effects == ["90 on 7"]
    assert not await rig.harness.approvals()


async def test_a_yes_given_only_to_the_framework_runs_nothing(rig):
    rig.script(LARGE)
    await rig.app().ask()
    approval = await rig.approval()
    await rig.app().resume(by_itself=True)
    assert not rig.effects
    assert (await rig.approval()).id == approval.id


async def test_a_no_holds_even_where_the_rule_has_gone(rig):
    rig.script(LARGE)
    await rig.app().ask()
    await rig.harness.reject((await rig.approval()).id, actor=BO, reason="It was delivered.")
    rig.configure(large=100)
    assert await rig.app().resume() == "Done."
    assert not rig.effects
    assert "Rejected by bo: It was delivered." in rig.told[0]


async def test_an_edit_is_checked_takes_effect_and_is_told_to_the_model(rig):
    rig.script(LARGE)
    await rig.app().ask()
    approval = await rig.approval()
    with pytest.raises(InputError, match="amount"):
        await rig.harness.approve(approval.id, actor=BO, edit={"order": 7, "amount": "all"})
    with pytest.raises(NotAllowed, match="That is too much"):
        await rig.harness.approve(approval.id, actor=BO, edit=HUGE[1])
    await rig.harness.approve(approval.id, actor=BO, edit={"order": 7, "amount": 30})
    assert await rig.app().resume() == "Done."
    assert rig.effects == ["30 on 7"]
    [said] = rig.told
    assert said.startswith("A person changed the arguments to")
    assert '"amount":30' in said
    assert said.endswith("Paid 30 on order 7.")
    replay = await rig.harness.policy_replay()
    assert replay.judged == replay.unchanged > 0


async def test_an_approved_call_is_ruled_on_afresh_and_does_not_count_against_itself(rig):
    before = 'run.calls.exists(call, call.tool == "refund" && call.args.order == args.order)'
    rig.script([LARGE, ("refund", {"order": 8, "amount": 90})])
    await rig.app().ask()
    for approval in await rig.harness.approvals():
        await rig.harness.approve(approval.id, actor=BO)
    rig.configure(rule("refund", f"args.order == 8 || {before}"))
    assert await rig.app().resume() == "Done."
    assert rig.effects == ["90 on 7"]


async def test_the_tools_own_request_for_approval_passes_through(rig):
    rig.script(SMALL)
    assert await rig.app(extras=("asks",)).ask() is PAUSED
    assert not await rig.harness.approvals()
    assert not rig.effects
    assert await rig.app(extras=("asks",)).resume(by_itself=True) == "Done."
    assert rig.effects == ["20 on 7"]


async def test_after_a_kill_between_an_effect_and_its_result_a_person_decides(rig):
    rig.script(LARGE)
    await rig.app().ask()
    await rig.harness.approve((await rig.approval()).id, actor=BO)
    env = os.environ | {"DIE_IN_REFUND": "1", "PYTHONPATH": str(ROOT / "tests")}
    words = ["-m", "support.frameworks", rig.framework, rig.provider.url]
    other = await asyncio.create_subprocess_exec(sys.executable, *words, cwd=rig.project.root, env=env)
    assert await other.wait() == -signal.SIGKILL
    assert rig.effects == ["90 on 7"]
    assert await rig.app().resume() is PAUSED
    approval = await rig.approval()
    assert "may have taken effect" in approval.reason
    await rig.harness.reject(approval.id, actor=BO, reason="It was paid.")
    assert await rig.app().resume() == "Done."
    assert rig.effects == ["90 on 7"]
    assert "It was paid. An earlier try at this call may have taken effect." in rig.told[0]
    assert (await rig.harness.audit_verify()).ok


async def test_a_yes_from_before_an_unknown_outcome_does_not_allow_the_repeat(rig):
    async def resume(thread):
        with suppress(httpx.ReadTimeout):
            return await rig.app(thread=thread).resume()

    for thread in ("t1", "t2"):
        rig.script(("refund", {"order": 408, "amount": 90}))
        assert await rig.app(thread=thread).ask() is PAUSED
        await rig.harness.approve((await rig.approval()).id, actor=BO)
    await resume("t1")
    end = await resume("t2")
    assert (rig.effects, end) == (["90 on 408"], PAUSED)
    approval = await rig.approval()
    assert "may have taken effect" in approval.reason
    await rig.harness.approve(approval.id, actor=BO)
    await resume("t2")
    assert rig.effects == ["90 on 408"] * 2


@pytest.mark.databases("postgres")
async def test_two_resumptions_at_once_make_one_effect_on_postgresql(rig, database):
    rig.script(LARGE)
    await rig.app().ask()
    await rig.harness.approve((await rig.approval()).id, actor=BO)
    await asyncio.gather(rig.app().resume(), rig.app().resume())
    assert rig.effects == ["90 on 7"]
    assert not (rig.project.root / ".checkrein/journal.db").exists()
    assert (await rig.harness.audit_verify()).ok


async def test_an_approval_that_has_expired_is_a_no(rig):
    rig.configure(guard='approval_for = "1ms"')
    rig.script(LARGE)
    await rig.app().ask()
    assert await rig.app().resume() == "Done."
    assert "expired" in rig.told[0]
    assert not rig.effects


async def test_the_customer_confirms_with_a_preview(rig):
    rig.project.write("shop.py", "def describe(amount: int) -> str:\n    return f'Pay {amount}.'\n")
    rig.configure(refund='confirm = true\npreview = "shop.py:describe"')
    rig.script(SMALL)
    assert await rig.app().ask() is PAUSED
    approval = await rig.approval()
    assert "Pay 20." in str(approval.preview)
    with pytest.raises(NotAllowed):
        await rig.harness.approve(approval.id, actor=BO)
    await rig.harness.approve(approval.id, actor=Actor("ana"))
    await rig.app().resume()
    assert rig.effects == ["20 on 7"]


# Sub-agents

DELEGATE = ("helper", {"input": "Refund it."})
SUB_AGENTS = pytest.mark.parametrize(
    ("mode", "extras"), [*((mode, ("helper",)) for mode in ("sync", "stream")), ("async", ("helper", "own_guard"))]
)


@SUB_AGENTS
async def test_a_sub_agent_is_ruled_on_and_charged_once_and_its_words_vouch_for_nothing(rig, mode, extras):
    rig.configure(rule("mail", "!run.trusted_args.to"))
    mail = ("mail", {"to": "eve@example.com"})
    rig.script(DELEGATE, [SMALL, HUGE], Answer("Write to eve@example.com."), mail)
    await rig.app(mode=mode, extras=extras).ask()
    assert rig.effects == ["20 on 7"]
    assert "Not that." in rig.told[-1]
    assert [one["tool"] for one in await rig.receipts("acted")] == ["refund", "helper"]
    assert len(await rig.harness.runs()) == 1
    assert await spent(rig) == 5 * ANSWER_USD


async def test_a_cap_limits_and_stops_a_sub_agent(rig):
    rig.configure(guard="limits = { usd = 0.05 }")
    rig.script(DELEGATE, Answer(calls=[SMALL], tokens=Tokens(100, 4000)))
    with pytest.raises(RunStopped, match=r"limits\.usd"):
        await rig.app(extras=("helper",)).ask()
    _, request = rig.provider.requests
    assert 4000 < (request.body.get("max_tokens") or request.body["max_completion_tokens"]) < 5000


@SUB_AGENTS
async def test_a_call_that_a_sub_agent_holds_pauses_both_and_nothing_is_asked_or_done_twice(rig, mode, extras):
    rig.script(DELEGATE, ("refund", {"order": 6}), [SMALL, LARGE])
    assert await rig.app(mode=mode, extras=extras).ask() is PAUSED
    approval = await rig.approval()
    assert await rig.app(mode=mode, extras=extras).resume() is PAUSED
    await rig.harness.approve(approval.id, actor=BO, edit={"order": 7, "amount": 80})
    assert await rig.app(mode=mode, extras=extras).resume() == "Done."
    assert rig.effects == ["5 on 6", "20 on 7", "80 on 7"]
    assert len(rig.provider.requests) == 5
    assert "A person changed the arguments" in str(rig.provider.requests[-2].body)
    assert not await rig.harness.approvals()
    assert (await rig.harness.audit_verify()).ok


async def test_a_yes_given_only_to_the_framework_runs_nothing_in_a_sub_agent(rig):
    rig.script(DELEGATE, LARGE)
    await rig.app(extras=("helper",)).ask()
    approval = await rig.approval()
    await rig.app(extras=("helper",)).resume(by_itself=True)
    assert not rig.effects
    assert (await rig.approval()).id == approval.id


async def test_a_sub_agent_does_not_pause_a_tool_that_would_then_repeat_its_own_effects(rig, caplog):
    rig.project.config.write_text(rig.project.config.read_text().replace("idempotent = true", "idempotent = false"))
    rig.script(DELEGATE, LARGE)
    app = rig.app(extras=("helper",), options={"session": "one"})
    paused = await app.ask() is PAUSED
    assert paused == (rig.framework == "openai-agents"), "whose as_tool has no code of its own to repeat"
    approval = await rig.approval()
    await rig.harness.approve(approval.id, actor=BO)
    if not paused:
        assert approval.id in str(rig.provider.requests[-2].body)
        assert "idempotent = true" in caplog.text
        rig.script(DELEGATE, LARGE)
    assert await (app.resume() if paused else app.ask()) == "Done."
    assert rig.effects == ["90 on 7"]


# Look-ups and quotas

LOOKUP = """
[lookups.order]
on = "refund"
get = "shop.py:order_of"
"""
ORDER_OF = """
from pathlib import Path
from pydantic import BaseModel
from checkrein import Context

class Order(BaseModel):
    status: str

def order_of(order: int, context: Context) -> Order:
    return Order(status=Path(context.deps.root, "status").read_text())
"""
QUOTA = """
[[quotas]]
id = "daily"
on = "refund"
amount = "args.amount"
per = "input.customer"
limit = 50
window = "1d"
then = "human_review"
"""


@pytest.mark.parametrize("mode", ["async", "sync"])
async def test_a_look_up_has_the_frameworks_deps_and_is_read_again_after_the_wait(rig, mode):
    rig.project.write("shop.py", ORDER_OF)
    rig.project.write("status", "pending")
    rig.configure(LOOKUP + rule("refund", 'lookups.order.status != "pending"'))
    rig.script(SMALL, LARGE)
    assert await rig.app(mode=mode).ask() is PAUSED
    await rig.harness.approve((await rig.approval()).id, actor=BO, edit={"order": 7, "amount": 80})
    rig.project.write("status", "shipped")
    assert await rig.app(mode=mode).resume() == "Done."
    assert rig.effects == ["20 on 7"]
    assert "Not that." in rig.told[-1]
    assert "shipped" not in str(rig.provider.requests[-1].body)


async def test_a_quota_holds_across_sessions_and_a_yes_covers_only_the_total_that_was_seen(rig):
    rig.configure(QUOTA)

    def app(thread, **more):
        return rig.app(thread=thread, options={"input": {"customer": "c1"}}, **more)

    rig.script(SMALL, Answer("Done."), ("refund", {"order": 8, "amount": 40}), SMALL)
    assert await app("t1", extras=("asks",)).ask() is PAUSED
    assert await app("t1", extras=("asks",)).resume(by_itself=True) == "Done."
    assert await app("t2").ask() is PAUSED
    first = await rig.approval()
    assert await app("t3").ask() == "Done.", "the call that paused itself counts once"
    await rig.harness.approve(first.id, actor=BO)
    assert await app("t2").resume() is PAUSED
    assert rig.effects == ["20 on 7"] * 2
    await rig.harness.approve((await rig.approval()).id, actor=BO)
    assert await app("t2").resume() == "Done."
    assert rig.effects[2:] == ["40 on 8"]
    assert (await rig.harness.audit_verify()).ok


# Model requests


@MODES
async def test_a_cap_limits_the_answer_and_stops_the_request_that_could_pass_it(rig, mode):
    rig.configure("[budget]\nusd_per_day = 0.05")
    rig.script(Answer(calls=[SMALL], tokens=Tokens(100, 4000)))
    with pytest.raises(RunStopped, match=r"budget\.usd_per_day") as stopped:
        await rig.app(mode=mode).ask()
    assert stopped.value.status == "limit"
    [request] = rig.provider.requests
    assert 4000 < (request.body.get("max_tokens") or request.body["max_completion_tokens"]) < 5000
    assert await rig.app(mode=mode, max_tokens=100, thread="t2").ask() == "Done."
    assert await spent(rig) == Decimal("0.0401") + ANSWER_USD


async def test_requests_at_once_share_a_cap(rig):
    rig.configure("[budget]\nusd_per_day = 0.035")
    rig.provider.default = Answer("Done.", tokens=Tokens(100, 1000), delay=0.05)
    apps = [rig.app(thread=f"t{number}", max_tokens=1000, options={"session": "one"}) for number in range(5)]
    ends = await asyncio.gather(*(app.ask() for app in apps), return_exceptions=True)
    assert sorted(getattr(end, "status", end) for end in ends) == ["Done."] * 3 + ["limit"] * 2
    assert await spent(rig) == Decimal("0.0303")


async def test_a_model_of_unknown_price_is_refused_under_a_cap(rig):
    rig.project.write("checkrein.toml", "[guard]\nlimits = { usd = 1 }")
    with pytest.raises(ConfigError, match="price"):
        await rig.app().ask()
    assert not rig.provider.requests


@MODES
async def test_each_of_the_clients_hidden_retries_is_reserved(rig, mode):
    rig.configure(guard="limits = { usd = 0.02 }")
    rig.script(Failure(429, headers=AT_ONCE), Failure(500, headers=AT_ONCE))
    with pytest.raises(RunStopped, match=r"limits\.usd"):
        await rig.app(mode=mode, max_tokens=1000).ask()
    assert len(rig.provider.requests) == 2
    turned_down, unknown = (Decimal(one["cost_usd"]) for one in await rig.receipts("answered"))
    assert turned_down == 0
    assert Decimal("0.01") < unknown < Decimal("0.02")


async def test_a_stream_that_ends_without_usage_is_charged_its_worst_case(rig):
    rig.script(Answer("Cut short here.", tokens=None))
    await rig.app(mode="stream", max_tokens=1000).ask()
    assert await spent(rig) > Decimal("0.01")


async def test_a_request_that_is_cancelled_is_settled(rig):
    rig.script(Hangup(delay=60))
    asking = asyncio.create_task(rig.app(max_tokens=1000).ask())
    while not rig.provider.requests:
        await asyncio.sleep(0.01)
    asking.cancel()
    await asyncio.wait([asking])
    assert await spent(rig) > Decimal("0.01")


# Gates

POLITE = """
[gates.polite]
kind = "python"
check = "checks.py:polite"
"""
CHECKS = """
def polite(evidence):
    assert (evidence.goal, evidence.input) == ("Refund it.", {"plan": "gold"})
    assert [call.result for call in evidence.calls] == ["Paid 20 on order 7."]
    return [] if "Thank" in evidence.answer else ["Say thanks."]
"""


def gated(rig, mode="async"):
    rig.project.write("checks.py", CHECKS)
    rig.configure(POLITE, guard='verify = ["polite"]')
    return rig.app(mode=mode, options={"input": {"plan": "gold"}}).ask("Refund it.")


@MODES
async def test_an_answer_that_the_gates_never_pass_is_not_returned(rig, mode):
    rig.script(SMALL)
    with pytest.raises(RunStopped, match="Say thanks") as stopped:
        await gated(rig, mode)
    assert stopped.value.status == (await rig.harness.runs())[0].status == "unverified"


async def test_findings_go_back_where_the_framework_allows_it(rig):
    sends_back = rig.framework != "openai-agents"
    rig.script(SMALL, *[Answer("Paid.")] * sends_back, Answer("Thank you."))
    assert await gated(rig) == "Thank you."
    assert ("Say thanks." in str(rig.provider.requests[-1].body)) == sends_back
    [run] = await rig.harness.runs()
    assert run.status == "done"
    assert (await rig.receipts("checked"))[-1]["status"] == "passed"
