"""Settles one question about one subject: a proof that nothing goes wrong, or a confirmed example of what does."""

import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

import z3

from checkrein.core.errors import InputError
from checkrein.proofs.examples import Example, example_of, shrink, tidy_facts
from checkrein.proofs.results import Claim
from checkrein.proofs.rulings import Proposal
from checkrein.proofs.subjects import Subject
from checkrein.proofs.values import Term

SECONDS = 10.0
"""For each call of the solver."""
SOLVING = threading.Lock()
"""The solver's terms belong to one thread at a time."""
_SEARCHES = ((1, 0), (2, 2), (3, None))
"""How many items of a list differ, and how many decimals a number has."""


class Violation(NamedTuple):
    """What the real evaluator found wrong with an example."""

    reason: str
    expect: str
    gist: object
    """What a simpler example must keep."""


class Question(NamedTuple):
    """Whether any proposal to a subject goes wrong."""

    name: str
    subject: Subject
    goes_wrong: Callable[[Proposal], Term]
    confirm: Callable[[Example], Violation | None]
    background: Collection[str] = ()
    """Conditions that probably have no bearing on it."""


def solve(proposal: Proposal, *goals: Term, seconds: float = SECONDS) -> tuple[z3.CheckSatResult, z3.Solver]:
    solver = z3.Solver()
    solver.set(timeout=round(seconds * 1000))
    solver.add(*goals, *proposal.universe.complete())
    return solver.check(), solver


def settle(question: Question) -> Claim:
    ends, subject = time.monotonic() + 3 * SECONDS, question.subject
    for ignored in dict.fromkeys([frozenset(question.background), frozenset[str]()]):
        proposal = Proposal(subject, None, ignored.__contains__)
        if (answer := solve(proposal, question.goes_wrong(proposal))[0]) == z3.unsat:
            return Claim(name=question.name, status="proved")
        for longest, digits in _SEARCHES:
            if time.monotonic() < ends and (
                claim := _refute(question, Proposal(subject, longest, ignored.__contains__), digits)
            ):
                return claim
    foreground = [id for id, when in proposal.conditions.items() if when not in question.background]
    named = foreground or list(proposal.conditions)
    rules = ", ".join(f'"{id}"' for id in named)
    if gaps := proposal.gaps(named):
        reason = f"The solver cannot follow what these call: {', '.join(gaps)}."
    elif answer == z3.unknown:
        reason = f"The solver gave no answer within {SECONDS:g} seconds about {rules}."
    else:
        reason = f"There is no proof about {rules}, and the real evaluator confirmed none of the solver's examples."
    return Claim(name=question.name, status="unknown", reason=f"On {subject.name}: {reason}")


def _refute(question: Question, proposal: Proposal, digits: int | None) -> Claim | None:
    goal = question.goes_wrong(proposal)
    answer, solver = solve(proposal, goal, *tidy_facts(proposal, digits), seconds=SECONDS / 2)
    if answer == z3.sat:
        with suppress(InputError):
            if question.confirm(example := example_of(proposal, solver.model())):
                example = shrink(example, lambda simpler: (found := question.confirm(simpler)) and found.gist)
                if wrong := question.confirm(example):
                    case = {"name": question.name, **example, "expect": wrong.expect}
                    return Claim(name=question.name, status="refuted", reason=wrong.reason, case=case)
    return None
