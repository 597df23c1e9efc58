"""Loops are rewritten to cost less, and must still give what CEL itself would."""

import subprocess
import sys
from random import Random

import pytest

from checkrein.config import Rule
from checkrein.policy import Policy, Target
from checkrein.policy.call_list import CallList, CallView
from checkrein.policy.cel import _environment

from support.agents import agent, call, calls, effects, final
from support.projects import ANA

TARGET = Target(("refund",), {"x": {}, "y": {}, "run": {}, "tool": {}}, "auto_approve")
LARGE_MAP = """
import resource
from checkrein.config import Rule
from checkrein.policy import Policy, Target

target = Target(("a",), {"x": {}}, "auto_approve")
for when in ("sum(x.map(p, p.minutes)) == 9900", "size(x.filter(p, p.minutes > 0)) == 9900"):
    policy = Policy([Rule(id="r", on="a", when=when, then="reject")], [], [target])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    [fired] = policy.rule(target, {"x": [{"minutes": 1}] * 9900}).fired
    print(fired.error, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000)
"""
ABOUT_REFUNDS = [
    'run.calls.exists(c, c.tool == "refund" && c.args.amount > 5)',
    'run.calls.exists(c, c.args.amount > 5 && "refund" == c["tool"])',
    'run.calls.exists_one(c, c.tool in ["refund", "credit"] && c.args.amount > 5)',
    '!run.calls.all(c, c.tool != "refund" || c.args.amount <= 5)',
    'size(run.calls.filter(c, c.tool == tool && c.status == "done")) > 0',
    'run.calls.map(c, c.tool.startsWith("ref"), c.args.amount).exists(a, a > 5)',
    'run.calls.exists(c, c.tool == "refund" && !run.calls.exists(d, d.tool == "credit" && d.args == c.args))',
]
ABOUT_ANY = [
    'run.calls.exists(c, c.tool == "refund" || c.status == "failed")',
    'run.calls.exists(c, c.tool != "refund" && has(c.args.amount))',
    'run.calls.exists(c, c.tool == "credit" ? size(c) == 3 : "args" in c && c.status == "failed")',
    'run.calls.all(c, c.tool == "refund" && c.status == "done")',
    'run.calls.exists(c, [{"tool": "refund"}].exists(c, c.tool == "refund") && c.tool == "lookup")',
    '["lookup"].exists(tool, run.calls.exists(c, c.tool == tool))',
    'run.calls.filter(c, c.tool != "lookup").map(c, c.tool) == ["credit", "refund"]',
]


def outcome(when, **values):
    fired = Policy([Rule(id="r", on="refund", when=when, then="reject")], [], [TARGET]).rule(TARGET, values).fired
    return bool(fired) and (fired[0].error or True)


@pytest.mark.parametrize("size", [0, 1, 22, 23, 484, 506, 507, 1013, 2500])
def test_map_and_filter_keep_every_item_in_order(size):
    x = list(range(size))
    assert outcome("x.map(n, [n]) == y", x=x, y=[[n] for n in x]) is True
    assert outcome("x.filter(n, n % 3 > 0) == y", x=x, y=[n for n in x if n % 3]) is True
    assert outcome("x.map(n, n > 4, n * 2) == y", x=x, y=[n * 2 for n in x if n > 4]) is True


def test_an_error_in_one_item_is_the_error_of_the_whole_map():
    assert "no result" in outcome("size(x.map(n, 1 / n)) > 0", x=[1] * 30 + [0] + [1] * 600)
    assert outcome('x.map(n, duration(n))[1] == duration("2s")', x=["1s", "2s"]) is True


def test_a_list_near_the_limit_of_steps_takes_little_memory():
    assert subprocess.check_output([sys.executable, "-c", LARGE_MAP], text=True).split() == ["None", "True"] * 2


@pytest.mark.parametrize("kind", [list, CallView])
@pytest.mark.parametrize("when", ABOUT_REFUNDS)
def test_calls_of_other_tools_do_not_count_against_a_rule(when, kind):
    others = [{"tool": "lookup", "args": {"text": "\0"}, "status": "done"}] * 10_200
    made = CallList(others)
    assert outcome(when, run={"calls": kind(made)}, tool="refund") is False
    made.append({"tool": "refund", "args": {"amount": 9}, "status": "done"})
    assert outcome(when, run={"calls": kind(made)}, tool="refund") is True


@pytest.mark.parametrize("when", ABOUT_REFUNDS + ABOUT_ANY)
def test_a_rule_over_calls_gives_what_cel_gives_on_all_of_them(when):
    random, plain, seen = Random(1), _environment().compile(when, disable_check=True), set()
    for _ in range(60):
        made = [
            {
                "tool": random.choice(["refund", "credit", "lookup"]),
                "args": {"amount": random.choice([1, 9])},
                "status": random.choice(["done", "failed"]),
            }
            for _ in range(random.randrange(4))
        ]
        values = {"run": {"calls": made}, "tool": "refund"}
        seen.add(expected := plain.eval(_environment().Activation(values)).value())
        own, later = ({"tool": "refund", "args": {"amount": 9}, "status": "done"} for _ in range(2))
        above, below = CallList(made[:1]), CallList([own, *made[1:]])
        view = CallView(above, below, without=[own])
        below.append(later)
        assert outcome(when, run={"calls": view}, tool="refund") is expected
    assert seen == {True, False}


@pytest.mark.parametrize("made", [None, "refund", [1], [{"args": {}}]])
def test_a_history_that_is_no_list_of_calls_makes_the_rule_fire(made):
    assert isinstance(outcome(ABOUT_REFUNDS[0], run={"calls": made}), str)


def test_an_agent_s_rule_sees_its_own_earlier_refunds_among_other_calls(project):
    rule = """
    [[allow]]
    id = "any"
    on = "refund"
    when = "true"
    [[rules]]
    id = "total"
    on = "refund"
    when = 'args.amount + sum(run.calls.filter(c, c.tool == "refund").map(c, c.args.amount)) > 100'
    then = "reject"
    """
    turns = [calls(call("lookup", order=n), call("refund", order=n, amount=40)) for n in range(3)]
    agent(project, *turns, final(), more=rule).load().run_sync("support", "Go.", actor=ANA)
    assert effects(project) == [["refund", 0, 40], ["refund", 1, 40]]
