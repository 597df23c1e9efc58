"""`policy prove`: whether each invariant holds, and which rules do nothing."""

import z3

from checkrein.config import Invariant
from checkrein.core.errors import ConfigError
from checkrein.core.ladder import RUNGS, highest
from checkrein.flows.project import Project
from checkrein.policy.cel import NOW, Batch
from checkrein.policy.reasons import LOOKUPS
from checkrein.policy.scopes import covers
from checkrein.proofs.examples import Confirmed, Example, confirm
from checkrein.proofs.results import ASSUMPTIONS, Claim, PolicyProof, worst
from checkrein.proofs.rulings import REVIEW, Proposal, parsed
from checkrein.proofs.search import SOLVING, Question, Violation, settle, solve
from checkrein.proofs.subjects import Subject, subjects_of
from checkrein.proofs.values import Term, both, either

_FOR_A_RULE = 1.0
"""Seconds in which to show that a rule does nothing."""
_OWN_ASSUMPTION = "An invariant says nothing of a proposal for which its own condition cannot be evaluated."


def prove(project: Project) -> PolicyProof:
    subjects = subjects_of(project)
    with SOLVING:
        claims = [_claim(invariant, subjects) for invariant in project.kernel.config.invariants]
        fire, matter = _rules_that_may(subjects)
    own = [rule.id for rule in project.kernel.config.rules if rule.id not in project.pack_rules]
    return PolicyProof(
        status=worst(claims),
        claims=claims,
        never_fire=[id for id in own if id not in fire],
        never_matter=[id for id in own if id in fire - matter],
        assumptions=[*ASSUMPTIONS, _OWN_ASSUMPTION],
    )


def _claim(invariant: Invariant, subjects: list[Subject]) -> Claim:
    covered = [subject for subject in subjects if subject.may_be(invariant.on)]
    if not any(_may_apply(invariant, subject) for subject in covered):
        raise ConfigError(f'invariant "{invariant.id}" says nothing, since no valid input meets its condition')
    found = Claim(name=invariant.id, status="proved")
    for subject in covered:
        if (claim := settle(_question(invariant, subject))).status == "refuted":
            return claim
        found = claim if found.status == "proved" else found
    return found


def _applies(invariant: Invariant, proposal: Proposal) -> Term:
    subject = proposal.subject
    return both(proposal.covered(subject, invariant.on), proposal.outcome(subject, invariant.id, invariant.when).holds)


def _may_apply(invariant: Invariant, subject: Subject) -> bool:
    proposal = Proposal(subject, None)
    return bool(solve(proposal, _applies(invariant, proposal), seconds=_FOR_A_RULE)[0] != z3.unsat)


def _question(invariant: Invariant, subject: Subject) -> Question:
    least = RUNGS.index(invariant.at_least)

    def goes_wrong(proposal: Proposal) -> Term:
        ruled = proposal.ruled(subject)
        asked = both(ruled.reaches(REVIEW), *map(ruled.needs, invariant.approvers))
        kept = either([ruled.reaches(REVIEW + 1), asked]) if invariant.approvers else z3.BoolVal(True)
        return z3.And(_applies(invariant, proposal), z3.Not(z3.And(ruled.reaches(least, confirming=False), kept)))

    def check(example: Example) -> Violation | None:
        found = confirm(subject, example)
        level = RUNGS.index(highest(found.ruling.start, found.case.at_least, *(one.rung for one in found.ruling.fired)))
        lacking = sorted(set(invariant.approvers) - found.needs) if found.level <= REVIEW else []
        if (level >= least and not lacking) or not _holds(invariant, subject, found):
            return None
        wanted = invariant.at_least + (f" by {' and '.join(invariant.approvers)}" if invariant.approvers else "")
        reason = f"On {subject.name}, this is ruled {found}, where the invariant asks for {wanted}."
        return Violation(reason, invariant.at_least, found.gist)

    rules = subject.project.kernel.config.rules
    packs = {rule.when for rule in rules if rule.id in subject.project.pack_rules} - {invariant.when}
    return Question(invariant.id, subject, goes_wrong, check, packs)


def _holds(invariant: Invariant, subject: Subject, found: Confirmed) -> bool:
    target, policy = found.case.target, subject.project.kernel.policy
    values = {NOW: found.observed.now, LOOKUPS: found.observed.lookups, **found.case.values}
    batch = Batch([parsed(invariant.when)], policy.variables(target))
    return covers(invariant.on, target) and any(
        batch.evaluate(part)[0] is True for part in target.parts(values) or [values]
    )


def _rules_that_may(subjects: list[Subject]) -> tuple[set[str], set[str]]:
    """Those that may fire, and those that may change a ruling. Doubt counts for a rule."""
    fire, matter = set[str](), set[str]()
    for subject in subjects:
        project, config = subject.project, subject.project.kernel.config
        own = {rule.id: rule for rule in config.rules if subject.may_be(rule.on) and rule.id not in project.pack_rules}
        if own.keys() <= fire & matter:
            continue
        packs = {rule.when for rule in config.rules} - {rule.when for rule in own.values()}
        proposal = Proposal(subject, None, packs.__contains__)
        ruled, goals = proposal.ruled(subject), []
        for id, rule in own.items():
            goals.append((fire, id, proposal.outcome(subject, id, rule.when).holds))
            goals.append((matter, id, ruled.without(id).is_looser_than(ruled)))
        solver = solve(proposal, seconds=_FOR_A_RULE)[1]
        for found, id, goal in goals:
            if id not in found and solver.check(goal) != z3.unsat:
                found.add(id)
    return fire, matter
