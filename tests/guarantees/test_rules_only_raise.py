"""Guarantee 2: the verdict is the highest of the start and every rule that fires, or cannot be evaluated."""

from hypothesis import given
from hypothesis import strategies as st

from checkrein.config import Allow, Rule
from checkrein.core.ladder import RUNGS
from checkrein.policy import Policy, Target

ERROR = None
# Each condition, with what it gives for a whole number `input.n` when there is no answer.
CONDITIONS = {
    "true": lambda n: True,
    "false": lambda n: False,
    "input.n > 1": lambda n: n > 1,
    "input.n * 0.5 <= 1": lambda n: n <= 2,
    "6 / input.n > 2": lambda n: 6 / n > 2 if n else ERROR,
    "input.absent == 1": lambda n: ERROR,
    "!(input.absent == 1)": lambda n: ERROR,
    "has(input.absent) && input.absent == 1": lambda n: False,
    "input.n > 1 && answer.risky": lambda n: ERROR if n > 1 else False,
    "answer.risky || input.n > 1": lambda n: True if n > 1 else ERROR,
    "input.n": lambda n: ERROR,
}

rungs = st.sampled_from(RUNGS)
numbers = st.integers(-1, 4)
conditions = st.sampled_from(list(CONDITIONS))
rule_sets = st.lists(st.tuples(conditions, rungs), max_size=6).map(
    lambda drawn: [Rule(id=f"r{n}", on="t", when=when, then=then) for n, (when, then) in enumerate(drawn)]
)
allow_lists = st.lists(conditions, max_size=3).map(
    lambda drawn: [Allow(id=f"a{n}", on="t", when=when) for n, when in enumerate(drawn)]
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["n", "absent", "risky", "\0"]), inner),
    max_leaves=8,
)
any_values = st.fixed_dictionaries({}, optional={"input": anything, "answer": anything}) | st.builds(
    lambda n: {"input": {"n": n}}, numbers | anything
)
height = RUNGS.index


def ruling(rules, allow, start, values, at_least="auto_approve"):
    target = Target(("t",), {"input": {}, "answer": {}}, start)
    return Policy(rules, allow, [target]).rule(target, values, at_least=at_least)


@given(rule_sets, rungs, rungs, numbers)
def test_the_verdict_is_the_highest_rung_and_an_error_fires_at_human_review_or_higher(rules, start, model, n):
    expected = {}
    for rule in rules:
        outcome = CONDITIONS[rule.when](n)
        if outcome is ERROR:
            expected[rule.id] = (max(rule.then, "human_review", key=height), True)
        elif outcome:
            expected[rule.id] = (rule.then, False)

    result = ruling(rules, [], start, {"input": {"n": n}}, model)

    assert {fired.id: (fired.rung, bool(fired.error)) for fired in result.fired} == expected
    assert result.rung == max(start, model, *(rung for rung, _ in expected.values()), key=height)


@given(rule_sets, allow_lists, rungs, any_values)
def test_no_further_rule_lowers_a_rung_whatever_the_values(rules, allow, start, values):
    heights = [height(ruling(rules[:count], allow, start, values).rung) for count in range(len(rules) + 1)]
    assert heights == sorted(heights)


@given(rule_sets, allow_lists, rungs, any_values, st.data())
def test_the_order_of_rules_changes_nothing(rules, allow, start, values, data):
    one = ruling(rules, allow, start, values)
    other = ruling(data.draw(st.permutations(rules)), data.draw(st.permutations(allow)), start, values)
    assert (one.rung, set(one.fired), set(one.allowed)) == (other.rung, set(other.fired), set(other.allowed))


@given(rule_sets, allow_lists, rungs, rungs, numbers)
def test_allow_changes_only_the_start_and_never_matches_on_an_error(rules, allow, start, model, n):
    values = {"input": {"n": n}}
    matching = tuple(entry.id for entry in allow if CONDITIONS[entry.when](n) is True)

    result = ruling(rules, allow, start, values, model)

    plain = ruling(rules, [], "auto_approve" if matching else start, values, model)
    assert result.allowed == matching
    assert (result.rung, result.start, result.fired) == (plain.rung, plain.start, plain.fired)
    assert height(result.rung) >= height(model)
