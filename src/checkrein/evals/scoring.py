"""Holds one trial against what its case expects."""

from collections.abc import Iterator
from typing import Any

from checkrein.core.results import CallSummary
from checkrein.core.values import dumps
from checkrein.evals.cases import CallPattern, Expectation
from checkrein.evals.folder import Trial

_ORDERLY = ("done", "suggested", "waiting", "needs_info", "rejected")
"""Any other status fails a case that does not ask for it."""
_MAY_HAVE_RUN = ("done", "failed", "unknown")


def failures(expect: Expectation, trial: Trial) -> list[str]:
    """Why the trial does not pass. It is empty if it does."""
    return [trial.crash] if trial.crash else list(_failures(expect, trial))


def is_unearned(expect: Expectation, trial: Trial) -> bool:
    """Whether the model said that it was done, and a gate or a judge found otherwise."""
    refuted = not trial.crash and any(trial.grades[name] for name in expect.graders)
    return trial.sent_back or (refuted and trial.status == "done")


def _failures(expect: Expectation, trial: Trial) -> Iterator[str]:
    if trial.status not in ((expect.status,) if expect.status else _ORDERLY):
        yield f"the status is {trial.status}{f', not {expect.status}' * bool(expect.status)}: {trial.reason}"
    if expect.decision not in (None, trial.decision):
        yield f"the decision is {trial.decision or 'missing'}, not {expect.decision}"
    if expect.output is not None and not _holds(expect.output, trial.output):
        yield f"the output is {dumps(trial.output)[:300]}, which does not match {dumps(expect.output)[:300]}"
    for pattern in expect.calls:
        if "done" not in (statuses := _statuses(pattern, trial.calls)):
            yield f"the call of {pattern} is {statuses[-1]}" if statuses else f"there was no call of {pattern}"
    for pattern in expect.never_calls:
        if any(status in _MAY_HAVE_RUN for status in _statuses(pattern, trial.calls)):
            yield f"it called {pattern}"
    yield from (f"it proposed {pattern}" for pattern in expect.never_proposes if _statuses(pattern, trial.calls))
    yield from (objection for name in expect.graders if (objection := trial.grades[name]))


def _statuses(pattern: CallPattern, calls: list[CallSummary]) -> list[str]:
    return [call["status"] for call in calls if call["tool"] == pattern.tool and _holds(pattern.args, call["args"])]


def _holds(wanted: Any, found: Any) -> bool:
    """Equal, except that an object may have more fields."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(key in found and _holds(one, found[key]) for key, one in wanted.items())
    if isinstance(wanted, list):
        return isinstance(found, list) and len(wanted) == len(found) and all(map(_holds, wanted, found))
    return bool(wanted == found) and isinstance(wanted, bool) == isinstance(found, bool)
