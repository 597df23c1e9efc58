"""Each limit is checked before the spending, and a loop ends as `stuck`."""

from dataclasses import replace
from decimal import Decimal

import pytest

from checkrein import ConfigError
from checkrein.models import scripted

from support.agents import call, calls, effects, final
from support.projects import BO
from support.rigs import Rig, statuses

PRICED = "max_output_tokens = 100\nprice = { input = 1, output = 1000 }"
TOKENS = {"input": 1000, "output": 100}


def mails(count, **more):
    return [calls(call("send_mail", to=f"n{n}"), **more) for n in range(count)]


def lookups(*orders):
    return [calls(call("lookup", order=order)) for order in orders]


def test_there_are_twelve_steps_by_default(project):
    rig = Rig(project, *mails(20))
    assert (rig.run().cause, len(rig.model.prompts)) == ("steps", 12)


@pytest.mark.parametrize("steps", ["0", "-1", '"none"', "inf"])
def test_steps_are_never_unlimited(project, steps):
    with pytest.raises(ConfigError, match="steps"):
        Rig(project, flow=f"limits = {{ steps = {steps} }}").load()


@pytest.mark.parametrize(
    ("name", "low", "high"), [("steps", 2, 9), ("tool_calls", 2, 9), ("tokens", 4500, 99000), ("usd", 0.25, 9)]
)
def test_a_limit_keeps_the_history_and_the_spend_and_raising_it_lets_the_run_go_on(project, name, low, high):
    priced = PRICED.replace("1000", "1") if name != "usd" else PRICED
    rig = Rig(project, *mails(5, tokens=TOKENS), final(), model=priced, flow=f"limits = {{ {name} = {low} }}")
    result = rig.run()
    assert (result.status, result.output, statuses(result).count("done")) == ("limit", None, len(effects(project)))
    assert name in result.reason
    assert str(low) in result.reason
    used = {"tokens": sum(result.tokens), "usd": Decimal(result.cost_usd)}.get(name, len(effects(project)))
    assert 0 < used <= low
    assert Decimal(result.cost_usd) > 0
    asked = len(rig.model.prompts)
    assert (rig.do("resume", result.run).status, len(rig.model.prompts)) == ("limit", asked)
    rig.change(f"{name} = {low}", f"{name} = {high}")
    assert rig.do("resume", result.run).status == "done"
    assert effects(project) == [["send_mail", f"n{n}"] for n in range(5)]


@pytest.mark.parametrize("most", [0, 2])
def test_the_limit_on_calls_holds_within_a_turn(project, most):
    turn = calls(*(call("send_mail", to=to) for to in "abc"))
    result = Rig(project, turn, flow=f"limits = {{ tool_calls = {most} }}").run()
    assert (result.cause, len(effects(project))) == ("tool_calls", most)


def test_pauses_within_a_step_cannot_pass_the_limit_on_tokens(project):
    lines = [final("Thinking.", stop="paused", tokens=TOKENS)] * 5
    result = Rig(project, *lines, final(), model=PRICED, flow="limits = { tokens = 4500 }").run()
    assert result.cause == "tokens"
    assert 0 < sum(result.tokens) <= 4500


def test_a_call_whose_tokens_are_not_reported_counts_at_its_worst_case(project, monkeypatch):
    send = scripted.ScriptModel.send

    async def silent(self, prompt):
        return replace(await send(self, prompt), tokens=None)

    monkeypatch.setattr(scripted.ScriptModel, "send", silent)
    rig = Rig(project, *mails(9), final(), model=PRICED, flow="limits = { tokens = 6000 }")
    assert rig.run().cause == "tokens"
    assert 0 < sum(prompt.size for prompt in rig.model.prompts) <= 6000


def test_a_follow_up_does_not_start_the_money_again(project):
    rig = Rig(project, final(tokens=TOKENS), final(), model=PRICED, flow="limits = { usd = 0.15 }")
    assert (rig.do("resume", rig.run().run, message="More.").status, len(rig.model.prompts)) == ("limit", 1)


WORK = """
from checkrein import Context

@tool(floor="auto_approve")
def work(n: int, context: Context):
    context.deps.advance("4m")
    note("work", n)
"""


def test_time_at_work_counts_across_restarts_and_waiting_for_a_person_does_not(project):
    work = [call("work", n=n) for n in range(4)]
    lines = calls(*work[:2]), calls(call("refund", order=7, amount=5)), calls(*work[2:]), final()
    rig = Rig(project, *lines, tools=["work", "refund"], code=WORK, flow='limits = { time = "10m" }')
    parked = rig.run(deps=rig.clock)
    rig.clock.advance("1d")
    rig.do("approve", *parked.approvals, actor=BO)
    rig.clock.advance("1d")
    result = rig.do("resume", parked.run, deps=rig.clock)
    assert (result.cause, effects(project)[2:]) == ("time", [["refund", 7, 5], ["work", 2]])
    assert "all 10m of its time. Raise limits.time of support" in result.reason


@pytest.mark.parametrize("line", [final(wait=60), calls(call("hang"))])
def test_the_time_limit_cuts_a_call_short(project, line):
    code = "import asyncio\n@tool(read_only=True)\nasync def hang():\n    await asyncio.sleep(60)\n"
    rig = Rig(project, line, final(), tools=["hang"], code=code, flow='limits = { time = "0.3s" }')
    rig.clock = None
    result = rig.run()
    assert (result.status, result.cause) == ("limit", "time")
    assert "Raise limits.time of support" in result.reason


@pytest.mark.parametrize("orders", [[7] * 4, [1, 2] * 3])
def test_a_loop_is_warned_once_and_ends_as_stuck_though_the_gates_are_green(project, orders):
    gate = '[gates.green]\nkind = "python"\ncheck = "tools.py:green"'
    code = "def green(evidence):\n    return []\n"
    rig = Rig(project, *lookups(*orders), final(), code=code, flow='verify = ["green"]', more=gate)
    result = rig.run()
    assert (result.status, result.output, result.verified) == ("stuck", None, False)
    assert sum("same calls" in text for text in rig.told("user")) == 1


def test_a_model_that_heeds_the_warning_finishes(project):
    assert Rig(project, *lookups(7, 7, 7, 8), final()).run().status == "done"


def test_a_loop_of_bad_calls_is_stuck_too(project):
    assert Rig(project, *[calls(call("nothing"))] * 4, final()).run().status == "stuck"


def test_a_loop_is_seen_across_a_restart(project):
    rig = Rig(project, *lookups(7, 7, 7, 7), final(), flow="limits = { steps = 3 }")
    run = rig.run().run
    rig.change("steps = 3", "steps = 9")
    assert rig.do("resume", run).status == "stuck"
    assert len(rig.told("user")) == 2


def test_polling_whose_result_changes_is_not_a_loop(project):
    code = "import itertools\nN = itertools.count()\n@tool(read_only=True)\ndef poll():\n    return next(N)\n"
    rig = Rig(project, *[calls(call("poll"))] * 8, final(), tools=["poll"], code=code)
    assert (rig.run().status, len(rig.told("user"))) == ("done", 1)


def test_the_same_check_between_new_calls_is_not_a_loop(project):
    rig = Rig(project, *lookups(7, 1, 7, 2, 7, 3, 7, 4, 7), final())
    assert (rig.run().status, len(rig.told("user"))) == ("done", 1)
