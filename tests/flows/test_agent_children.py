"""An agent as another's tool: inside the parent's budget, and with no wider authority."""

from decimal import Decimal

import pytest

from checkrein import ConfigError, Harness, InputError, NotAllowed
from checkrein.files.config import read_config
from checkrein.journal.store import Journal
from checkrein.models.scripted import ScriptModel
from checkrein.policy.call_list import CallView

from support.agents import agent, call, calls, effects, final
from support.projects import ANA, BO, CY

CODE = """
@tool(floor="auto_approve")
def wire(amount: int) -> str:
    note("wire", amount)
    raise TimeoutError("the bank did not answer")
"""
TOOLS = ("lookup", "refund", "send_mail", "wire")
ASK = calls(call("ask_billing", goal="Settle it."))
FREE_REFUNDS = '[tools.refund]\nfloor = "auto_approve"\n'
ADD_UP = """
[[rules]]
id = "add-up"
on = "refund"
when = 'args.amount + sum(run.calls.filter(c, c.tool == "refund").map(c, c.args.amount)) > 100'
then = "human_review"
"""


def refund(amount):
    return calls(call("refund", order=7, amount=amount))


def family(project, parent=(ASK,), child=(), more="", billing="", **options):
    lines = [*parent, final(), *(line | {"for": "billing"} for line in (*child, final("Settled.")))]
    tools = ", ".join(f'"tools.py:{name}"' for name in TOOLS)
    table = f'[agents.billing]\nmodel = "main"\ninstructions = "Settle bills."\ntools = [{tools}]\n{billing}\n'
    return agent(project, *lines, tools=(*TOOLS, "agent:billing"), code=CODE, more=table + more, **options).load()


def run(harness, **options):
    return harness.run_sync("support", "Help.", actor=ANA, **options)


def with_model(project, model):
    config = read_config(project.config)
    return Harness(
        config.model_copy(update={"models": {"main": config.models["main"].model_copy(update={"use": model})}})
    )


def test_a_child_is_a_run_of_its_own_whose_calls_and_spend_show_in_its_parent(project):
    spent = {"tokens": {"output": 10}}
    harness = family(
        project, child=[calls(call("lookup", order=7), **spent)], model="price = { input = 1, output = 1 }"
    )
    result = run(harness)
    [child] = harness.runs_sync(name="billing")
    assert (result.status, child.output, child.parent, child.actor) == ("done", "Settled.", result.run, "ana")
    assert [entry["tool"] for entry in result.history] == ["ask_billing", "lookup"]
    assert Decimal(result.cost_usd) == sum(Decimal(cost.cost_usd) for cost in harness.costs_sync())


CENT = {"tokens": {"output": 1000}}
MAILS = [calls(call("send_mail", to=f"{n}@shop.example"), **CENT) for n in range(8)]


@pytest.mark.parametrize(
    ("limit", "mails"), [("steps = 3", 2), ("tool_calls = 3", 2), ("usd = 0.03", 2), ("usd_per_day = 0.03", 2)]
)
def test_a_child_spends_only_what_its_parent_has_left(project, limit, mails):
    model = "max_output_tokens = 1000\nprice = { input = 0, output = 10 }"
    harness = family(project, [ASK | CENT, MAILS[0]], MAILS, model=model, flow=f"limits = {{ {limit} }}")
    assert (run(harness).status, len(effects(project))) == ("limit", mails)


def test_a_child_keeps_to_its_parents_tokens(project):
    result = run(family(project, [ASK | CENT], MAILS, flow="limits = { tokens = 7000 }"))
    assert result.status == "limit"
    assert effects(project)
    assert sum(result.tokens) <= 7000


def test_a_child_that_meets_its_own_limit_is_an_error_for_the_parent(project):
    result = run(family(project, child=MAILS, billing="limits = { steps = 1 }"))
    assert (result.status, result.history[0]["status"], len(effects(project))) == ("done", "failed", 1)


def test_a_child_with_a_tool_that_its_parent_lacks_fails_the_load(project):
    child = '[agents.billing]\nmodel = "main"\ninstructions = "Pay."\ntools = ["tools.py:refund"]'
    with pytest.raises(ConfigError, match=r"agent:billing has tools\.py:refund, which support lacks"):
        agent(project, tools=("lookup", "agent:billing"), more=child).load()


def test_a_rule_on_the_parent_holds_for_the_child_with_the_parents_input(project):
    rule = '[[rules]]\nid = "own"\non = "support"\nthen = "reject"\n'
    rule += """when = 'tool == "refund" && args.order != input.order'"""
    result = run(family(project, child=[refund(5)], more=FREE_REFUNDS + rule), input={"order": 8})
    assert (result.history[1]["status"], effects(project)) == ("rejected", [])


def test_the_parents_approvers_answer_for_the_child(project):
    harness = family(project, child=[refund(5)], flow='approvers = ["finance"]', more='[groups]\nfinance = ["cy"]')
    [approval] = run(harness).approvals
    with pytest.raises(NotAllowed, match="finance"):
        harness.approve_sync(approval, actor=BO)
    assert harness.approve_sync(approval, actor=CY, resume=True).status == "done"
    assert effects(project) == [["refund", 7, 5]]


def test_switching_the_parent_off_stops_a_child_at_work(project):
    family(project, child=MAILS[:1])
    script = iter([ASK, MAILS[0], final(), final()])

    async def model(prompt):
        if (prompt.speaker, prompt.turn) == ("billing", 0):
            await project.load().off("support", actor=BO)
        return next(script)

    result = run(harness := with_model(project, model))
    assert (result.status, effects(project)) == ("off", [])
    harness.on_sync("support", actor=BO)
    assert (harness.resume_sync(result.run, actor=ANA).status, len(effects(project))) == ("done", 1)


@pytest.mark.parametrize(
    "parent",
    [[ASK, ASK], [calls(*ASK["calls"] * 2)], [refund(60), ASK], [ASK, refund(60)]],
    ids=["two children", "two in one turn", "parent first", "child first"],
)
def test_refunds_that_are_split_across_runs_still_add_up(project, parent):
    result = run(family(project, parent, [refund(60)], more=FREE_REFUNDS + ADD_UP))
    assert (result.status, effects(project)) == ("waiting", [["refund", 7, 60]])


@pytest.mark.parametrize("order", ["parent first", "child first", "two children"])
def test_a_call_that_timed_out_is_not_repeated_by_another_run_of_the_family(project, order):
    wire = calls(call("wire", amount=5))
    parent = {"parent first": [wire, ASK], "child first": [ASK, wire], "two children": [ASK, ASK]}[order]
    assert (run(family(project, parent, [wire])).status, effects(project)) == ("waiting", [["wire", 5]])


def test_the_answer_reaches_a_child_of_its_parents_name_across_a_restart(project):
    def model(prompt):
        if prompt.turn:
            return f"After {prompt.messages[-1].text}"
        return refund(5) if "Do it." in prompt.messages[0].text else calls(call("ask_support", goal="Do it."))

    agent(project, tools=("refund", "agent:support"))
    waiting = run(with_model(project, model))
    [approval] = project.load().approvals_sync()
    assert waiting.approvals == [approval.id]
    assert approval.run != waiting.run
    project.load().approve_sync(approval.id, actor=BO)
    result = with_model(project, model).resume_sync(approval.run, actor=ANA)
    assert (result.run, result.output) == (waiting.run, "After After refunded")
    assert effects(project) == [["refund", 7, 5]]


def test_agents_nest_only_so_deep(project):
    script = calls(call("ask_support", goal="Do it.")), final()
    harness = agent(project, *script, tools=("agent:support",), flow="limits = { steps = 50 }").load()
    assert (run(harness).status, len(harness.runs_sync())) == ("done", 6)


def test_cancelling_the_parent_closes_the_childs_approval(project):
    result = run(harness := family(project, child=[refund(5)]))
    harness.cancel_sync(result.run, actor=ANA)
    assert [found.status for found in harness.runs_sync()] == ["cancelled", "cancelled"]
    with pytest.raises(NotAllowed, match="closed"):
        harness.approve_sync(result.approvals[0], actor=BO, resume=True)


async def test_a_cancel_reaches_a_child_that_is_still_getting_its_model_ready(project, monkeypatch):
    harness = family(project, child=MAILS[:1])

    async def prepare(model):
        for parent in await project.load().runs(status="running"):
            await project.load().cancel(parent.run, actor=ANA)

    monkeypatch.setattr(ScriptModel, "prepare", prepare)
    assert ((await harness.run("support", "Help.", actor=ANA)).status, effects(project)) == ("cancelled", [])


def test_undoing_the_parent_reverses_the_childs_effects_in_their_place(project):
    harness = family(project, [refund(1), ASK, refund(4)], [refund(2), MAILS[0], refund(3)], more=FREE_REFUNDS)
    result = run(harness)
    with pytest.raises(InputError, match="undo that one"):
        harness.undo_sync(harness.runs_sync(name="billing")[0].run, actor=ANA)
    undone = project.load().undo_sync(result.run, actor=ANA)
    assert [effect[2] for effect in effects(project) if effect[0] == "take_back"] == [4, 3, 2, 1]
    assert undone.status == "undone"
    assert "send_mail" in undone.reason


DOWN = {"fault": "unavailable"}


@pytest.mark.parametrize("before", [[], [calls(call("send_mail", to="ana"))]])
def test_an_outage_under_a_child_pauses_both_and_nothing_is_done_twice(project, before):
    harness = family(project, child=[*before, DOWN], model="retries = 0")
    paused = run(harness)
    assert (paused.status, paused.cause) == ("off", "unavailable")
    assert project.cli("resume", paused.run).code == 0
    assert (harness.result_sync(paused.run).status, len(effects(project))) == ("done", len(before))


def test_a_parent_with_another_model_is_told_of_a_child_that_could_not_begin(project):
    family(project, child=[DOWN], more='[models.other]\nuse = "scripted:script.jsonl"\nretries = 0\n')
    project.config.write_text(
        project.config.read_text().replace('"main"\ninstructions = "Settle', '"other"\ninstructions = "Settle')
    )
    result = run(project.load())
    assert (result.status, [entry["status"] for entry in result.history]) == ("done", ["failed"])


def test_a_child_neither_reads_its_parent_again_nor_goes_through_its_calls(project, monkeypatch):
    def refuse(*_):
        raise AssertionError("its cost would grow with the parent's history")

    harness = family(project, (refund(60), ASK), (refund(60),), FREE_REFUNDS + ADD_UP)
    monkeypatch.setattr(Journal, "load", refuse)
    monkeypatch.setattr(CallView, "__iter__", refuse)
    result = harness.run_sync("support", "Help.", actor=ANA)
    monkeypatch.undo()
    [held] = harness.approvals_sync()
    assert (result.status, held.reason, len(effects(project))) == ("waiting", 'The rule "add-up" fired.', 1)


async def test_a_conversation_goes_on_after_an_outage_under_its_child(project):
    harness = family(project, parent=[ASK, final()], child=[DOWN], model="retries = 0")
    chat = harness.chat("support", actor=ANA)
    assert (await chat.send("Settle my bill.")).status == "off"
    assert (await chat.send("Try again.")).status == "done"
    await harness.close()
