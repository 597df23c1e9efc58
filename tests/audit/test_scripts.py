import pytest

from checkrein import Actor, InputError
from tests.support.agents import agent, call, calls, final
from tests.support.projects import ANA, says

LOOK = calls(call("lookup", order=7), text="Let me see.")
CLERK = '[agents.clerk]\nmodel = "main"\ninstructions = "Pay."\ntools = ["tools.py:refund"]\n'
JUDGE = '[gates.fair]\nkind = "judge"\nmodel = "main"\n'
ADDS_UP = """
[[allow]]
id = "any-refund"
on = "refund"
when = "true"
[[rules]]
id = "adds-up"
on = "refund"
when = 'args.amount + sum(run.calls.filter(c, c.tool == "refund").map(c, c.args.amount)) > 100'
then = "human_review"
[[rules]]
id = "after-mail"
on = "refund"
when = 'run.calls.exists(c, c.tool == "send_mail")'
then = "reject"
"""
WITH_CLERK = {"tools": ["refund", "send_mail", "agent:clerk"], "more": CLERK + ADDS_UP}
ASK = calls(call("ask_clerk", goal="Pay."))


def refund(amount):
    return call("refund", order=7, amount=amount)


def by(speaker, line):
    return line | {"for": speaker}


def verdict(word):
    return by("fair", says({"verdict": word, "reason": "So it is."}))


@pytest.mark.parametrize(
    ("lines", "settings", "status"),
    [
        ([LOOK, calls(call("nothing"), {"tool": "lookup", "args": "[1]"}), final("Två\nrader")], {}, "done"),
        ([LOOK | {"stop": "cut_off"}, calls({"tool": "lookup", "args": "{"}, text="So."), LOOK, final()], {}, "done"),
        ([{"fault": "unavailable"}, final(""), LOOK, {"fault": "failed", "text": "No."}], {}, "failed"),
        ([LOOK, final(stop="refused")], {}, "refused"),
        ([final("yes"), says("yes")], {"flow": 'answer = "word.json"'}, "done"),
        ([final(), verdict("unsupported"), final("2"), verdict("supported")], {"flow": 'verify = ["fair"]'}, "done"),
        ([ASK, by("clerk", calls(refund(5))), by("clerk", final("Paid.")), final()], WITH_CLERK, "done"),
        ([ASK, by("clerk", calls(refund(500)))], WITH_CLERK, "waiting"),
    ],
)
def test_an_exported_run_plays_out_the_same(project, lines, settings, status):
    project.write("word.json", {"type": "string"})
    agent(project, *lines, **{"more": JUDGE, "model": "price = { input = 3, output = 15 }"} | settings)
    first = project.cli("run", "support", "Help.", "--json").one
    (project.root / "script.jsonl").write_text(project.cli("show", first["run"], "--script").out)
    second = project.cli("run", "support", "Help.", "--json").one
    assert first["status"] == status
    for key in ("status", "reason", "output", "history", "steps", "verified", "cost_usd"):
        assert second[key] == first[key]


def test_a_child_that_answered_in_two_ways_is_refused_rather_than_exported_wrongly(project):
    lines = [ASK, calls(call("send_mail", to="bo")), calls(call("ask_clerk", goal="More.")), final()]
    more = CLERK + '[[rules]]\nid = "mail"\non = "send_mail"\nwhen = "true"\nthen = "human_review"\n'
    agent(project, *lines, by("clerk", final("One.")), **WITH_CLERK | {"more": more})
    held = project.load().run_sync("support", "Help.", actor=ANA)
    project.script(*lines, by("clerk", final("Two.")))
    project.load().approve_sync(held.approvals[0], actor=ANA, resume=True)
    with pytest.raises(InputError, match="clerk answered differently"):
        project.load().script_sync(held.run)


def test_a_pruned_run_and_another_tenants_have_no_script(project):
    harness = agent(project).load()
    run = harness.run_sync("support", "Help.", actor=ANA).run
    assert harness.script_sync(run)[0]["text"] == "All done."
    with pytest.raises(InputError, match="there is no run"):
        harness.script_sync(run, actor=Actor("bo", "acme"))
    assert harness.audit_prune_sync(actor=ANA, older_than="1ms") == [run]
    ran = project.cli("show", run, "--script")
    assert (ran.code, ran.out) == (2, "")
    assert "was pruned" in ran.err


@pytest.mark.parametrize(
    "lines",
    [
        [calls(refund(60), refund(30)), calls(call("send_mail", to="bo")), calls(refund(1)), final()],
        [calls(refund(60), refund(70), call("send_mail", to="bo"))],
        [ASK, calls(call("send_mail", to="bo")), final(), by("clerk", calls(refund(60))), by("clerk", final())],
    ],
    ids=["finished", "waiting", "child"],
)
def test_calls_replay_as_they_were_ruled(project, lines):
    harness = agent(project, *lines, **WITH_CLERK).load()
    result = harness.run_sync("support", "Help.", actor=ANA)
    replay = harness.policy_replay_sync()
    assert replay.judged == replay.unchanged == len(result.history) > 2


def test_a_tighter_rule_shows_which_call_it_would_hold(project):
    agent(project, calls(refund(30), refund(40)), final(), more=ADDS_UP).load().run_sync("support", "Help.", actor=ANA)
    [change] = agent(project, more=ADDS_UP.replace("100", "50")).load().policy_replay_sync().stricter
    assert (change.tool, change.now, change.rules_added) == ("refund", "human_review", ["adds-up"])


def test_example_cases_can_be_tool_calls_with_a_history(project):
    case = {"on": "refund", "args": refund(60)["args"]}
    earlier = {"calls": [refund(60) | {"status": "done"}]}
    cases = [case | {"expect": "auto_approve"}, case | {"run": earlier, "expect": "human_review", "rules": ["adds-up"]}]
    tested = agent(project, more=ADDS_UP).load().policy_test_sync(project.write("cases.json", cases))
    assert (tested.ok, tested.never_fired) == (True, ["after-mail"])
