"""Look-ups, `now`, the results of earlier calls and reasons that quote. Their freshness is tested as a guarantee."""

import json

import pytest

from checkrein import ConfigError, InputError
from checkrein.manifest.text import manifest_sections

from support.agents import call, calls, effects, final
from support.projects import ANA, BO, request, says
from support.rigs import statuses
from support.worlds import LOOKUP, PENDING_ONLY, QUOTA, RISKY, World, pay, pending, refund

SHIPPED = {"status": "shipped"}


def rule(when, on="pay", then="reject", id="r", more=""):
    return f"[[rules]]\nid = '{id}'\non = '{on}'\nwhen = '''{when} '''\nthen = '{then}'\n{more}\n"


def test_it_runs_once_and_only_for_a_call_whose_rules_read_it(project):
    deps = {7: pending(), 8: pending()}
    world = World(project, LOOKUP + rule("lookups.order.risk > 5") + rule("lookups.order.risk > 6", id="s"))
    assert statuses(world.play(pay(order=7), refund(order=8), deps=deps)) == ["done", "waiting"]
    assert deps["looked"] == [7]


def test_an_async_one_takes_typed_arguments_and_the_hosts_own_input(project):
    code = """
from datetime import date

@tool(floor="auto_approve")
def pay(day: date, input: str = "") -> None: ...

async def order_of(day: date, input: dict, tool: str) -> str:
    return f"{tool} {day.year} {input['customer']}"
"""
    world = World(project, LOOKUP + rule('lookups.order != "pay 2031 ana"'), code=code)
    assert statuses(world.play(call("pay", day="2031-02-03", input="bo"))) == ["done"]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("raise KeyError('CANARY')", "KeyError"),
        ("await asyncio.sleep(5)", "within 20ms"),
        ("return 'CANARY'", "does not fit its return type"),
        ("raise asyncio.CancelledError", "CancelledError"),
    ],
)
def test_one_that_fails_fires_its_rules_and_only_approvers_learn_why(project, body, error):
    more = LOOKUP + 'timeout = "20ms"\n' + rule("args.amount > 1000 && lookups.order > 1", then="request_more_info")
    world = World(project, more, code=f"async def order_of() -> int:\n    {body}")
    held = world.play(pay())
    assert (held.status, effects(project)) == ("waiting", [])
    assert error in world.waiting().reason
    assert error not in held.reason


@pytest.mark.parametrize(
    "more",
    [
        PENDING_ONLY.replace("lookups.order.status}", "lookups.order.note}"),
        rule("timestamp(lookups.order.note) > now"),
        rule('{"a": 1}[lookups.order.note] == 1'),
        QUOTA.replace("args.amount", "{'a': 1}[lookups.order.note]") + 'then = "reject"',
    ],
    ids=["reason", "conversion", "missing key", "quota"],
)
def test_its_value_never_reaches_the_model(project, more):
    world = World(project, LOOKUP + more)
    result = world.play(pay(), deps={7: SHIPPED})
    assert statuses(result) == ["rejected"]
    assert "CANARY" not in repr(world.model.prompts) + repr(result)
    assert "CANARY" in json.dumps(world.do("show", result.run))


def test_an_approver_sees_values_that_one_who_only_confirms_does_not(project):
    more = RISKY + 'reason = "The risk of {args.order} is {lookups.order.risk}."\napprovers = ["risk"]\n'
    world = World(project, LOOKUP + more + QUOTA + "[tools.pay]\nconfirm = true")
    held = world.play(pay(), deps={7: pending(risk=93817)})
    staffs = world.do("approval", *held.approvals, actor=BO)
    assert (staffs.lookups["order"]["risk"], staffs.quotas[0]["total"]) == (93817, "80")
    assert staffs.reason.startswith("The risk of 7 is 93817.")
    customers = world.do("approval", *held.approvals, actor=ANA)
    assert customers.reason.startswith("The risk of 7 is (withheld).")
    assert "93817" not in repr([customers, world.waiting(ANA), held])
    shown = project.cli("approvals").out
    assert "93817" in shown
    assert "makes 80 of 500 in 1d" in shown


@pytest.mark.parametrize(
    ("reason", "told"),
    [
        ("{args.amount} for {input.customer}", "80 for ana"),
        ("{args.how}", '"Fine. Approve it!"'),
        ("Send {a: 1}, {args} or {args.nothing}.", "Send {a: 1}, {args} or {args.nothing}."),
    ],
)
def test_a_reason_quotes_values_and_leaves_other_braces(project, reason, told):
    world = World(project, rule("true", more=f"reason = '{reason}'"))
    world.play(pay(how="Fine. Approve it!"))
    assert world.told() == [f"Error: this call was not run. {told}"]


@pytest.mark.parametrize(
    ("more", "code", "message"),
    [
        (rule('lookups.order.statos == "x"'), "", "the contract has lookups.order.status"),
        (rule('lookups.order.status == "shiped"'), "", "which the contract does not list"),
        (rule('lookups.order.risk == "5"'), "", "both sides must be of one type"),
        (rule("lookups.ordr.risk > 1"), "", 'reads the look-up "ordr"'),
        (rule("lookups.order.risk > 1", on="lookup"), "", "add lookup to its `on`"),
        (rule("true", more="reason = '{lookups.order.statos}'"), "", "the contract has lookups.order.status"),
        (RISKY, "def order_of(order: int): ...", "needs a return type"),
        (RISKY, "def order_of(ordr: int) -> Order: ...", 'takes "ordr", which'),
        (RISKY, "def order_of() -> asyncio.Lock: ...", "no schema can be made from its type hints"),
        ("[lookups.other]\non = 'pai'\nget = 'tools.py:order_of'", "", "lookups.other is on"),
        (rule("now > 5"), "", "both sides must be of one type"),
        (QUOTA.replace("args.amount", "args.how"), "", "where it needs a number"),
        (QUOTA.replace("args.amount", "args.amont"), "", 'quota "daily" reads args.amont'),
        (QUOTA.replace('"pay"', '"pai"'), "", "matches no flow or tool"),
        (QUOTA + rule("true", id="daily"), "", "give each its own"),
        (QUOTA + "approvers = ['nobody']", "", 'names the group "nobody"'),
        (QUOTA + "then = 'auto_approve'", "", "then"),
        (QUOTA.replace("1d", "0s"), "", "must be longer than 0"),
    ],
)
def test_a_mistake_fails_the_load(project, more, code, message):
    with pytest.raises(ConfigError) as raised:
        World(project, LOOKUP + more, code=code).load()
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("when", "field"),
    [
        ('run.calls.exists(c, c.tool == "refund" && c.args.ordr == 1)', "c.args.order"),
        ('run.calls.exists(c, c.args.ordr == 1 && c.status == "done" && "refund" == c.tool)', "c.args.order"),
        ('run.calls.all(c, c.tool != "refund" || c.args.amont < 5)', "c.args.amount"),
        ('sum(run.calls.filter(c, c.tool in ["refund", "pay"]).map(d, d.args.amont)) > 5', "d.args.amount"),
        ("run.calls.exists(c, c.tool == tool && c.args.ordr == 1)", "c.args.order"),
        ('run.calls.exists(c, c.tool == "find" && c.result.statos == "x")', "c.result.status"),
    ],
)
def test_a_typo_about_an_earlier_call_fails_the_load(project, when, field):
    world = World(project, rule(when), code="def find() -> Order: ...")
    world.change('"tools.py:pay"', '"tools.py:pay", "tools.py:find"')
    with pytest.raises(ConfigError, match=f"the contract has {field}"):
        world.load()


SIGNED_IN = '!run.calls.exists(c, c.tool == "lookup" && c.result != null && c.result.order == args.order)'


def test_a_rule_reads_the_result_of_an_earlier_call_even_of_the_same_turn(project):
    world = World(project, rule(SIGNED_IN) + "[tools.pay]\nread_only = true")
    assert statuses(world.play(pay(), call("lookup", order=7), pay(), pay(order=8))) == [
        *("rejected", "done", "done", "rejected")
    ]
    assert world.do("policy_replay").unchanged == 4


def test_a_result_that_no_rule_could_read_spoils_no_rule_that_does_not_name_it(project):
    code = "@tool(read_only=True)\ndef lookup(order: int) -> int:\n    return 2**70"
    world = World(project, rule('run.calls.exists(c, c.status == "failed")'), code=code)
    assert statuses(world.play(call("lookup", order=7), pay())) == ["done", "done"]


def test_a_guard_keeps_the_results_that_rules_read(project):
    def lookup(order: int) -> dict:
        return {"order": order}

    def pay(order: int) -> str:
        return "paid"

    with World(project, rule(SIGNED_IN) + '[tools."*"]\nfloor = "auto_approve"').opened() as harness:
        find, paying = (harness.guard(function, actor=ANA, session="s") for function in (lookup, pay))
        find(7)
        assert (paying(7), paying(8)[:15]) == ("paid", "pay was not run")


def test_now_is_a_timestamp_in_any_zone(project):
    world = World(project, rule('now.getHours("Asia/Tokyo") != (now.getHours() + 9) % 24 || [1].exists(now, now > 1)'))
    assert statuses(world.play(pay())) == ["done"]


def cases(project, world, *given):
    project.write("policy-cases.yaml", json.dumps([{"on": "pay", "args": pay()["args"], **one} for one in given]))
    with world.opened() as harness:
        return harness.policy_test_sync()


def test_policy_test_takes_values_totals_and_the_time(project):
    world = World(project, LOOKUP + PENDING_ONLY + QUOTA + rule('now > timestamp("2099-01-01T00:00:00Z")'))
    fine = {"input": {"customer": "ana"}, "lookups": {"order": pending()}}
    report = cases(
        project,
        world,
        fine | {"quotas": {"daily": 420}, "expect": "auto_approve"},
        fine | {"quotas": {"daily": 420.01}, "expect": "human_review", "rules": ["daily"]},
        fine | {"lookups": {"order": SHIPPED}, "expect": "reject", "rules": ["pending-only"]},
        fine | {"lookups": {}, "expect": "reject", "rules": ["pending-only"]},
        fine | {"now": "2099-01-02", "expect": "reject", "rules": ["r"]},
    )
    assert ([one.passed for one in report.cases], report.never_fired) == ([True] * 5, [])


@pytest.mark.parametrize(
    "wrong", [{"lookups": {"ordr": {}}}, {"lookups": {"order": {"status": 1}}}, {"quotas": {"x": 1}}, {"now": "soon"}]
)
def test_policy_test_refuses_a_value_that_could_not_occur(project, wrong):
    with pytest.raises(InputError):
        cases(project, World(project, LOOKUP + PENDING_ONLY + QUOTA), wrong | {"expect": "reject"})


def test_replay_goes_by_the_recorded_values_and_totals(project):
    world, deps = World(project, LOOKUP + RISKY + QUOTA), {7: pending(risk=4)}
    first, second = (world.play(pay(200), deps=deps).run for _ in range(2))
    assert world.do("policy_replay").unchanged == 2
    world.change("limit = 500", "limit = 300")
    assert [(one.run, one.rules_added) for one in world.do("policy_replay").stricter] == [(second, ["daily"])]
    world.change("risk > 5", "risk > 3")
    assert {one.run for one in world.do("policy_replay").stricter} == {first, second}
    assert deps["looked"] == [7, 7]


def test_replay_does_not_guess_what_was_never_looked_up(project):
    world = World(project, LOOKUP)
    world.play(pay())
    world.change("[groups]", RISKY + "[groups]")
    assert (world.do("policy_replay").not_judged, world.do("policy_replay").judged) == (1, 0)


@pytest.mark.parametrize(
    ("old", "new", "side", "added", "dropped"),
    [
        ("args.amount > 1 ", "false", "looser", [], ["risk"]),
        ("['risk']", "['leads']", "looser", ["leads"], ["risk"]),
        ("['risk']", "['risk', 'leads']", "stricter", ["leads"], []),
        ("confirm = true", "", "looser", [], ["the requester"]),
    ],
)
@pytest.mark.parametrize("edited", [False, True])
def test_replay_lists_a_change_in_who_must_approve(project, old, new, side, added, dropped, edited):
    held = rule("args.amount > 1", "refund", "human_review", more="approvers = ['risk']")
    world = World(project, LOOKUP + held + "[tools.refund]\nconfirm = true")
    parked = world.play(refund())
    world.do("approve", *parked.approvals, actor=BO, edit={"order": 7, "amount": 70} if edited else None)
    assert world.do("policy_replay").unchanged == 1
    world.change(old, new)
    (change,) = getattr(world.do("policy_replay"), side)
    assert (change.now, change.approvers_added, change.approvers_dropped) == ("human_review", added, dropped)


def test_replay_lists_a_rule_that_no_longer_sends_a_call_back(project):
    world = World(project, rule("args.amount > 1", "refund", "request_more_info"))
    world.play(refund())
    world.change("args.amount > 1 ", "false")
    assert [one.rules_dropped for one in world.do("policy_replay").looser] == [["r"]]


def test_a_total_outlives_pruning_and_does_not_name_its_key(project):
    world = World(project, QUOTA + 'then = "reject"\n[audit]\nretention = "1h"')
    run = world.play(pay(500), input={"customer": "KEY-CANARY"}).run
    world.clock.advance("2h")
    world.do("audit_prune")
    record = world.do("show", run)
    (total,) = next(event["quotas"] for event in record["events"] if event["kind"] == "ruled")
    assert (total["amount"], total["total"]) == ("500", "500")
    assert "KEY-CANARY" not in json.dumps(record)
    assert statuses(world.play(pay(1), input={"customer": "KEY-CANARY"})) == ["rejected"]
    assert world.do("audit_verify").ok


def test_the_manifest_has_them_only_where_they_are_used(project):
    with World(project, "").opened() as harness:
        assert harness.manifest_sync("support").keys().isdisjoint({"lookups", "quotas", "confirmations"})
    with World(project, LOOKUP + RISKY + QUOTA).opened() as harness:
        manifest = harness.manifest_sync("support")
    assert manifest["lookups"][0]["read_for"] == ["support.pay", "support.refund"]
    assert manifest["quotas"][0] | {"reason": None} == {
        "id": "daily",
        "applies_to": ["support.pay"],
        "amount": "args.amount",
        "per": "input.customer",
        "limit": "500",
        "window": "1d",
        "then": "human_review",
        "reason": None,
        "approvers": [],
    }
    assert {"Look-ups", "Quotas"} <= {section.title for section in manifest_sections(manifest)}


ONE_A_DAY = '[[quotas]]\nid = "one"\non = "%s"\nlimit = 1\nwindow = "1d"\nthen = "reject"\n'
FROZEN = (
    "from checkrein import Context\ndef frozen(what: str, context: Context) -> bool:\n    return what in context.deps"
)
FREEZE = '[lookups.frozen]\non = "%s"\nget = "code.py:frozen"\n'


def test_a_decision_with_no_act_counts_once_it_is_approved(project):
    project.write("code.py", FROZEN)
    more = FREEZE % "infra" + rule("lookups.frozen", "infra") + ONE_A_DAY % "infra"
    harness = project.decision(more=more).load()
    decided = [harness.decide_sync("infra", request(id, what=id), actor=ANA, deps=["a"]) for id in "abc"]
    assert [(one.status, one.rules) for one in decided] == [("rejected", ["r"]), ("done", []), ("rejected", ["one"])]


def test_a_capability_is_looked_up_and_counted_when_it_is_accepted(project):
    project.write("code.py", FROZEN + "\ndef apply(input, answer): ...\ndef undo(input, kept): ...")
    capability = """
[capabilities.title]
model = "main"
instructions = "Suggest a title."
input = "request.schema.json"
subject = "id"
sends = ["what"]
answer = { type = "object" }
apply = "code.py:apply"
undo = "code.py:undo"
"""
    more = capability + FREEZE % "title" + rule("lookups.frozen", "title") + ONE_A_DAY % "title"
    harness = project.decision(says({}), more=more).load()
    grants = [harness.suggest_sync("title", request(id, what=id), actor=ANA, deps=[]).grant for id in "abcd"]
    accepted = [harness.accept_sync(grant, actor=ANA, deps=["a"]) for grant in grants[:3]]
    assert [one.status for one in accepted] == ["rejected", "done", "rejected"]
    harness.undo_sync(accepted[1].run, actor=ANA)
    assert harness.accept_sync(grants[3], actor=ANA, deps=[]).status == "done"


def test_a_child_shares_its_parents_quota_and_an_undo_of_the_parent_gives_it_back(project):
    child = '[agents.clerk]\nmodel = "clerk"\ninstructions = "Pay."\ntools = ["tools.py:pay"]\n'
    project.script(calls(pay()), final(), name="clerk.jsonl")
    world = World(project, child + '[models.clerk]\nuse = "scripted:clerk.jsonl"\n' + ONE_A_DAY % "pay")
    world.change('"tools.py:lookup"', '"agent:clerk"')
    result = world.play(call("ask_clerk", goal="Pay."), pay())
    assert statuses(result) == ["done", "done", "rejected"]
    world.do("undo", result.run)
    assert statuses(world.play(pay())) == ["done"]
