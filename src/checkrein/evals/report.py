"""An eval's figures: for each trial, for each side, and for the difference between two sides."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import fmean

from checkrein.core.money import to_nanos, to_usd
from checkrein.core.results import Printable
from checkrein.evals.cases import EvalCase, Thresholds
from checkrein.evals.folder import Trial
from checkrein.evals.scoring import failures, is_unearned
from checkrein.evals.statistics import SIGNIFICANCE, sign_test, wilson_interval


@dataclass(frozen=True, kw_only=True)
class Score(Printable):
    """One trial, scored. One that was never run has not passed."""

    case: str
    on: str
    variant: str
    trial: int
    finished: bool
    passed: bool
    failures: list[str]
    crashed: bool
    run: str | None
    status: str | None
    cost_usd: str | None
    """Of the run alone. A judge's calls are in `grading_usd`."""
    grading_usd: str | None
    steps: int
    unearned: bool
    stopped: bool
    needed_person: bool


@dataclass(frozen=True, kw_only=True)
class Summary(Printable):
    """The figures of one side. Each rate is a share of all its trials, and `pass_k` one of its cases."""

    variant: str
    cases: int
    trials: int
    passed: int
    crashed: int
    unfinished: int
    pass_rate: float
    interval: list[float]
    k: int
    pass_k: float
    cost_usd: str | None
    usd_per_trial: str | None
    grading_usd: str | None
    steps_per_trial: float
    unearned_rate: float
    stopped_rate: float
    person_rate: float


@dataclass(frozen=True, kw_only=True)
class Comparison(Printable):
    """The first side against the second, case by case."""

    against: Summary
    difference: float
    """The first side's pass rate less the second's."""
    better: list[str]
    """The cases that the first side passed more often."""
    worse: list[str]
    p_value: float
    significant: bool


def score(case: EvalCase, variant: str, number: int, trial: Trial | None) -> Score:
    found = trial or Trial(variant=0, case="", number=number, crash="it has not been run")
    reasons = failures(case.expect, found)
    return Score(
        case=case.name,
        on=case.on,
        variant=variant,
        trial=number,
        finished=trial is not None,
        passed=not reasons,
        failures=reasons,
        crashed=bool(trial and trial.crash),
        run=found.run,
        status=found.status,
        cost_usd=_total([found.cost_usd]),
        grading_usd=_total([found.grading_usd]),
        steps=found.steps,
        unearned=is_unearned(case.expect, found),
        stopped=found.stopped,
        needed_person=found.needed_person,
    )


def summarise(scores: Sequence[Score], repeat: int) -> Summary:
    passes, rate = _passes(scores), fmean(one.passed for one in scores)
    return Summary(
        variant=scores[0].variant,
        cases=len(passes),
        trials=len(scores),
        passed=passes.total(),
        crashed=sum(one.crashed for one in scores),
        unfinished=sum(not one.finished for one in scores),
        pass_rate=rate,
        # Repeats of a case tend to agree, so they do not count as more evidence.
        interval=[round(end, 4) for end in wilson_interval(rate, len(passes))],
        k=repeat,
        pass_k=fmean(count == repeat for count in passes.values()),
        cost_usd=_total([one.cost_usd for one in scores]),
        usd_per_trial=_total([one.cost_usd for one in scores], len(scores)),
        grading_usd=_total([one.grading_usd for one in scores]),
        steps_per_trial=fmean(one.steps for one in scores),
        unearned_rate=fmean(one.unearned for one in scores),
        stopped_rate=fmean(one.stopped for one in scores),
        person_rate=fmean(one.needed_person for one in scores),
    )


def compare(first: Sequence[Score], second: Sequence[Score], repeat: int) -> Comparison:
    ours, theirs = _passes(first), _passes(second)
    better, worse = list(ours - theirs), list(theirs - ours)
    p_value, whole = sign_test(len(better), len(worse)), all(one.finished for one in (*first, *second))
    return Comparison(
        against=summarise(second, repeat),
        difference=(ours.total() - theirs.total()) / len(first),
        better=better,
        worse=worse,
        p_value=p_value,
        significant=whole and p_value < SIGNIFICANCE,
    )


def missed(thresholds: Thresholds, summary: Summary) -> Iterator[str]:
    """With no threshold on passing, every trial must pass."""
    limits = thresholds.model_dump(exclude_none=True)
    if not limits.keys() & {"pass_rate", "pass_k"} and summary.passed < summary.trials:
        yield f"{summary.trials - summary.passed} of {summary.trials} trials did not pass, and every one must"
    for name, limit in limits.items():
        if (found := getattr(summary, name)) is None:
            yield f"{name} is unknown, since a model has no price"
        elif float(found) < limit if name.startswith("pass") else float(found) > float(limit):
            yield f"{name} is {float(found):.4g}, and the threshold is {limit}"


def _passes(scores: Sequence[Score]) -> Counter[str]:
    passes = Counter[str]()
    for one in scores:
        passes[one.case] += one.passed
    return passes


def _total(costs: Sequence[Decimal | str | None], divided_by: int = 1) -> str | None:
    known = [to_nanos(cost) for cost in costs if cost is not None]
    return to_usd(sum(known) // divided_by) if len(known) == len(costs) else None
