"""Proofs held against the real evaluator, on seeded policies and inputs."""

from collections import Counter
from random import Random

import pytest
import z3

from checkrein.policy.cel import Batch
from checkrein.proofs.diff import diff
from checkrein.proofs.examples import confirm
from checkrein.proofs.rulings import Proposal, parsed
from checkrein.proofs.search import solve
from checkrein.proofs.subjects import subjects_of
from checkrein.proofs.values import Kind, literal

from support import policies
from support.projects import answer


def pinned(universe, value, given, schema):
    """That the solver's value is this one."""
    if isinstance(given, list):
        yield from (value.is_(Kind.ARRAY), value.node.size == len(given))
        for place, item in enumerate(given):
            yield from pinned(universe, universe.item(value.node, place), item, schema["items"])
    elif isinstance(given, dict):
        for name, rule in schema["properties"].items():
            field = universe.field(value, name)
            yield from pinned(universe, field, given[name], rule) if name in given else [field.failed]
    else:
        known = literal(given)
        part = {Kind.BOOLEAN: "truth", Kind.NUMBER: "number", Kind.STRING: "text"}.get(known.kind, "kind")
        yield from (value.is_(known.kind), getattr(value, part) == getattr(known, part))


@pytest.mark.parametrize("seed", range(2))
def test_what_really_happens_is_never_ruled_out(tmp_path, seed):
    [subject], random, met = subjects_of(policies.harness(tmp_path)._project), Random(seed), Counter()
    shapes = subject.project.kernel.policy.variables(subject.target)
    for _ in range(40):
        when, given = policies.condition(random, 1), policies.some_input(random)
        [real] = Batch([parsed(when)], shapes).evaluate({"input": given})
        proposal = Proposal(subject, None)
        holds, fails = proposal.outcome(subject, "r", when)
        same = list(pinned(proposal.universe, proposal.variables["input"], given, policies.SCHEMA))
        assert solve(proposal, *same, holds == (real is True), fails == isinstance(real, str))[0] != z3.unsat, (
            when,
            given,
        )
        met[real if isinstance(real, bool) else "error"] += 1
    assert met.keys() == {True, False, "error"}


def rulings(harness, inputs, said=None):
    [subject] = subjects_of(harness._project)
    return [confirm(subject, {"on": "ask", "input": given, "answer": said or answer()}) for given in inputs]


def is_looser(now, was):
    return now.level < was.level or (
        now.ruling.rung == was.ruling.rung == "human_review" and bool(was.needs - now.needs)
    )


def test_a_proved_change_loosens_nothing_and_a_refuted_one_does(tmp_path):
    random, met = Random(1), Counter()
    for _ in range(16):
        settings = policies.policy(random)
        old, new = (policies.harness(tmp_path, **one) for one in (settings, policies.changed(random, settings)))
        [claim] = diff(old._project, new._project).claims
        met[claim.status] += 1
        inputs = [claim.case["input"]] if claim.case else [policies.some_input(random) for _ in range(100)]
        said = claim.case["answer"] if claim.case else answer(random.choice(["auto_approve", "human_review"]))
        if claim.status != "unknown":
            assert any(map(is_looser, rulings(new, inputs, said), rulings(old, inputs, said))) == bool(claim.case), (
                settings
            )
    assert min(met["proved"], met["refuted"]) >= 4


def test_a_proved_invariant_holds_for_every_input_that_is_tried(tmp_path):
    random, met = Random(2), Counter()
    for _ in range(10):
        settings = policies.policy(random)
        when = f"({settings['rules'][0]['when']}) {random.choice(['&&', '||'])} input.amount > 2"
        harness = policies.harness(tmp_path, **settings, invariants=[{"id": "i", "on": "ask", "when": when}])
        [subject], inputs = subjects_of(harness._project), [policies.some_input(random) for _ in range(100)]
        batch = Batch([parsed(when)], subject.project.kernel.policy.variables(subject.target))
        if inputs := [given for given in inputs if batch.evaluate({"input": given})[0] is True]:
            met[status := harness.policy_prove_sync().status] += 1
            assert status != "proved" or min(found.level for found in rulings(harness, inputs)) >= 2, settings
    assert met.keys() >= {"proved", "refuted"}
