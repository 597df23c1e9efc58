from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import pytest

from checkrein.config import Allow, Rule
from checkrein.policy import Fired, Policy, Ruling, Target

TARGET = Target(("support", "refund"), {"x": {}, "run": {}}, "human_review")


def rule(name, when, then="reject", on="refund", **rest):
    return Rule(id=name, on=on, when=when, then=then, **rest)


def outcome(when, x, schema=None):
    """True, False, or why the condition could not be evaluated."""
    target = Target(("refund",), {"x": schema or {}}, "auto_approve")
    fired = Policy([rule("r", when)], [], [target]).rule(target, {"x": x}).fired
    return bool(fired) and (fired[0].error or True)


def test_a_ruling_lists_what_fired_in_the_order_of_the_configuration():
    rules = [
        rule("large", "x > 10", "human_review", reason="Large.", approvers=["risk", "finance"]),
        rule("huge", "x > 1000"),
        rule("odd", "x % 2 == 1", "request_more_info", on="supp*", approvers=["finance"]),
        rule("elsewhere", "true", on="other"),
    ]
    allow = [Allow(id="small", on="support", when="x < 50"), Allow(id="tiny", on="refund", when="x < 5")]
    other = Target(("other",), {}, "auto_approve")
    policy = Policy(rules, allow, [TARGET, other])

    ruling = policy.rule(TARGET, {"x": 11})

    large = Fired("large", "human_review", "Large.", ("risk", "finance"))
    odd = Fired("odd", "request_more_info", "", ("finance",))
    assert ruling == Ruling("human_review", "auto_approve", ("small",), (large, odd))
    assert (ruling.rules, ruling.approvers) == (("large", "odd"), ("finance", "risk"))
    assert (policy.rules_for(TARGET), policy.allow_for(TARGET)) == (rules[:3], allow)
    assert (policy.rules_for(other), policy.allow_for(other)) == (rules[3:], [])


def test_with_no_rules_the_start_stands():
    assert Policy([], [], [TARGET]).rule(TARGET, {}) == Ruling("human_review", "human_review", (), ())


@pytest.mark.parametrize("five", [5, 5.0])
@pytest.mark.parametrize("kind", ["number", "integer"])
@pytest.mark.parametrize(
    "when",
    [
        "x * 1.5 == 7.5 && x + 0.5 == 5.5 && x - 1 == 4 && x * 2 == 10",
        "x / 2 == 2.5 && x % 2 == 1 && -x % 2 == -1",
        "x == 5 && x == 5.0 && x < 5.5 && x > 4 && x in [5] && x in [5.0]",
        'string(x) == "5" && "abcdefg".substring(x) == "fg"',
    ],
)
def test_a_number_rules_the_same_with_or_without_a_point(when, kind, five):
    assert outcome(when, five, {"type": kind}) is True


@pytest.mark.parametrize(
    ("when", "yes", "no"),
    [
        ("x < 1", 0.99, 1.0),
        ("x * 1.1 <= 110", 100, 100.01),
        ("x == 9007199254740993", 2**53 + 1, 2**53),
        ("sum(x) == 0", [], [1]),
        ("sum(x) <= 0.3", [0.1, 0.2], [0.1, 0.21]),
        ("sum(x.filter(c, c.ok).map(c, c.n)) > 3", [{"ok": True, "n": 3.5}], [{"ok": False}]),
        ("unique(x)", [1, True, "1", [1], None], [1, 2, 1.0]),
        ("unique(x)", [{"a": [1]}, {"a": [2]}], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]),
        ("unique(x.map(t, t.lowerAscii()))", ["a", "b"], ["a", "A"]),
        ('x + "!" == "é!" && [x] + [1] == ["é", 1]', "é", "e"),
        ("has(x.a)", {"a": None}, {}),
        ('"a" in x', {"a": 1}, {"b": "a"}),
        ('"a" in x', ["a"], ["ab"]),
        ("size(x) == 2 && x.size() == 2", "é😀", [1]),
        ('x["a.b"] == 1 && x.a.b == 2', {"a.b": 1, "a": {"b": 2}}, {"a.b": 2, "a": {"b": 1}}),
        ("x.exists(x, x.a == 1)", [{"a": 1}], [{"a": 2}]),
        ('{"a": 1, "b": -2}[x] == -2', "b", "a"),
        ('x.matches("(?i)^admin")', "Admin API", "no admin"),
        (
            'timestamp(x) + duration("1h") - timestamp("2030-01-01T00:00:00Z") > duration("0s")',
            "2029-12-31T23:30:00Z",
            "2029-12-31T23:30:00+01:00",
        ),
    ],
)
def test_a_condition_means_what_it_says(when, yes, no):
    assert (outcome(when, yes), outcome(when, no)) == (True, False)


@pytest.mark.parametrize(
    ("when", "x", "why"),
    [
        ("x.a.b > 1", {"a": {}}, "x.a.b is missing"),
        ("has(x.a.b)", {"a": None}, "x.a cannot be read: it is null"),
        ("x.a.b > 1", {"a": "text"}, "x.a is not an object"),
        ('x.contains("drop")', "a\0drop", "NUL"),
        ('x.exists(key, key == "a")', {"b\0": 1}, "NUL"),
        ('x == "a"', "\ud800", "cannot be read"),
        pytest.param("x < 1", 10**5000, "64 bits", id="huge"),
        ("x < 1", 1e300, "64 bits"),
        ("x > 1", float("nan"), "64 bits"),
        ("x * x < 1", 2**40, "64 bits"),
        ("1 / x < 1", 0.0, "dividing by zero"),
        ("x + 1 < 1", True, "_+_(bool, int64)"),
        ("sum(x) < 1", [1, True], "only numbers"),
        ("x == 1", {1}, "not JSON"),
        ("x == []", reduce(lambda inner, _: [inner], range(5000), []), "nested more than 100 deep"),
        ("x.all(a, x.all(b, true))", [1] * 200, "budget"),
        ("x", "yes", "neither true nor false"),
        ("x", 0, "neither true nor false"),
    ],
)
def test_a_rule_that_cannot_be_evaluated_says_why(when, x, why):
    assert why in outcome(when, x)


def test_a_value_of_another_type_than_the_contracts_does_not_slip_past():
    strings = {"type": "array", "items": {"type": "string"}}
    assert "a list was given where the contract has a string" in outcome('x == "a"', ["a"], {"type": "string"})
    assert "a list was given where the contract has a string" in outcome('"a" in x', [["a"]], strings)


def test_a_bad_value_fires_only_the_rules_that_need_it():
    rules = [rule("text", 'x.text == ""'), rule("n", "x.n > 1"), rule("both", 'x.n > 1 && x.text == ""')]
    assert Policy(rules, [], [TARGET]).rule(TARGET, {"x": {"text": "\0", "n": 1}}).rules == ("text",)


def test_rules_do_not_share_a_budget_of_iterations():
    rules = [rule(f"r{n}", f"x.exists(item, item == -{n})") for n in range(1, 6)]
    assert Policy(rules, [], [TARGET]).rule(TARGET, {"x": [1] * 9000}).fired == ()


def test_what_no_rule_reads_is_never_touched():
    class Watched(dict):
        def __getitem__(self, key):
            touched.append(key)
            return super().__getitem__(key)

    touched = []
    policy = Policy([rule("r", "run.untrusted")], [], [TARGET])
    ruling = policy.rule(TARGET, Watched(x=object(), run=Watched(untrusted=False, calls=[object()])))
    assert (ruling.fired, touched) == ((), ["run", "untrusted"])


def test_threads_can_share_a_policy():
    policy = Policy([rule("r", "sum([x, 1]) % 2 == 0")], [], [TARGET])
    with ThreadPoolExecutor(4) as pool:
        rungs = list(pool.map(lambda x: policy.rule(TARGET, {"x": x}).rung, range(2000)))
    assert rungs == ["human_review", "reject"] * 1000
