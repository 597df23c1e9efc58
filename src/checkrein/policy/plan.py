"""The rules, allow entries and quotas of one target, prepared once, and the ruling that they give."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Literal

from checkrein.config import Allow, Quota, Rule
from checkrein.core.events import Observed
from checkrein.core.ladder import Rung, highest
from checkrein.policy.cel import NOW, Batch, Condition, Unevaluated
from checkrein.policy.quotas import Demand, Meter, reason_of
from checkrein.policy.reasons import LOOKUPS, Path, fill, is_withheld, quoted_paths
from checkrein.policy.ruling import Fired, Ruling, Target
from checkrein.policy.static_types import Shape

Age = Literal["fresh", "recorded", "stale"]
"""How a ruling takes what was observed. In a `recorded` one, as in a replay, a rule whose look-up or total is not on
record is left out. A `stale` one is made while a person is asked: it also refuses nothing on a look-up or a total."""


class _Entry:
    """A rule, an allow entry or a quota, with what it reads."""

    def __init__(self, source: Allow | Quota, paths: set[Path], lookups: frozenset[str], target: Target) -> None:
        reason = reason_of(source) if isinstance(source, Quota) else source.reason if isinstance(source, Rule) else ""
        quoted = quoted_paths(reason)
        self.lookups, self.quoted_lookups = _lookups_in(paths, lookups), _lookups_in(quoted, lookups)
        self.reads_time = (NOW,) in paths
        self.reads_world = bool(self.lookups) or isinstance(source, Quota)
        self._quotes, self._sends = bool(quoted), target.sends
        self._is_private = any(is_withheld(path, target.sends) for path in (*paths, *quoted))
        then, approvers = (source.then, source.approvers) if isinstance(source, Rule | Quota) else ("auto_approve", [])
        self._fired = Fired(source.id, then, reason, tuple(approvers), live=self.reads_world or self.reads_time)
        self.id = source.id

    def failure(self, observed: Observed) -> str | None:
        failed = observed.failed_lookups
        return next((f"the look-up {name} failed: {failed[name]}" for name in self.lookups if name in failed), None)

    def fired(self, outcome: object, values: Mapping[str, Any], age: Age) -> Fired:
        """An outcome that is not True is the reason why it could not be evaluated."""
        rule = self._fired
        if outcome is not True:
            rule = replace(rule, rung=highest(rule.rung, "human_review"), error=str(outcome))
        if age == "stale" and self.reads_world and rule.rung != "auto_approve":
            rule = replace(rule, rung="human_review")
        if self._quotes or self._is_private:
            public = fill(rule.reason, values, self._sends, public=True) if self._is_private else None
            rule = replace(rule, reason=fill(rule.reason, values, public=False), public_reason=public)
        return rule


def _lookups_in(paths: Iterable[Path], known: frozenset[str]) -> list[str]:
    return sorted({name for path in paths if path[0] == LOOKUPS for name in path[1:2] or known} & known)


class Plan:
    """All that can be prepared for one target."""

    def __init__(
        self,
        target: Target,
        variables: Mapping[str, Shape],
        rules: Sequence[tuple[Rule, Condition]],
        allow: Sequence[tuple[Allow, Condition]],
        meters: Sequence[Meter],
    ) -> None:
        known, both = variables[LOOKUPS].names, [*rules, *allow]
        self._target = replace(target)
        """A copy, since plans are kept only while their target is in use elsewhere."""
        self._entries = [_Entry(entry, condition.paths, known, target) for entry, condition in both]
        self._rules, self._allow = self._entries[: len(rules)], list(enumerate(self._entries[len(rules) :], len(rules)))
        self._meters = [(_Entry(meter.quota, meter.paths, known, target), meter) for meter in meters]
        self.batch = Batch((condition for _, condition in both), variables)
        every = [*self._entries, *(entry for entry, _ in self._meters)]
        self.lookups = sorted({name for entry in every for name in (*entry.lookups, *entry.quoted_lookups)})
        """Those that anything here reads. No other is run."""
        self.meters = meters
        self.reads_world = bool(self.lookups or meters)
        self.reads_outcomes = any(condition.reads_outcomes for _, condition in both)
        self.reads_time = any(entry.reads_time for entry in every)

    def demands(self, values: Mapping[str, Any], observed: Observed) -> tuple[list[Demand], dict[str, str]]:
        """What the proposal asks of each quota, and for those that cannot say, why not."""
        values, demands, failed = _with(values, observed), list[Demand](), {}
        for entry, meter in self._meters:
            try:
                if failure := entry.failure(observed):
                    raise Unevaluated(failure)
                demands += meter.demands(values)
            except Unevaluated as error:
                failed[entry.id] = str(error)
        return demands, failed

    def rule(self, values: Mapping[str, Any], at_least: Rung, observed: Observed | None, age: Age) -> Ruling:
        values = _with(values, observed) if observed else values
        target = self._target
        outcomes = self.batch.evaluate(values) if (parts := target.parts(values)) is None else self._of_each(parts)
        unknown = False
        if observed and self.reads_world:
            outcomes = [_settled(*pair, observed) for pair in zip(self._entries, outcomes, strict=True)]
            outcomes += [meter.outcome(observed) for _, meter in self._meters]
            if (unknown := None in outcomes) and age == "fresh":
                outcomes = ["what it reads was not given" if outcome is None else outcome for outcome in outcomes]
        # A reason is as true as True, so a rule that could not be evaluated fires.
        pairs = list(zip(compress(self._rules, outcomes), filter(None, outcomes), strict=False))
        totals = zip(self._meters, outcomes[len(self._entries) :], strict=False)
        pairs += [(entry, outcome) for (entry, _), outcome in totals if outcome]
        fired = tuple(entry.fired(outcome, values, age) for entry, outcome in pairs)
        allowed = tuple(entry.id for place, entry in self._allow if outcomes[place] is True)
        may_be_allowed = age == "stale" and any(outcomes[place] is None for place, _ in self._allow)
        start = "auto_approve" if allowed or may_be_allowed else target.start
        ruled = highest(start, at_least, *{rule.rung for rule in fired})
        rung = highest(ruled, "human_review") if target.confirm else ruled
        lacking = "request_more_info" in (ruled, *(rule.rung for rule in fired))
        return Ruling(
            rung,
            start,
            allowed,
            fired,
            only_to_confirm=rung != ruled,
            provisional=self.reads_world if age == "stale" else age == "recorded" and unknown,
            sent_back=target.is_call and rung == "human_review" and lacking,
        )

    def _of_each(self, parts: Sequence[Mapping[str, Any]]) -> list[Any]:
        """A rule fires if it does for any one. An allow entry counts only where some entry allows every one."""
        rows = [self.batch.evaluate(part) for part in parts]
        count = len(self._rules)
        covered = all(any(outcome is True for outcome in row[count:]) for row in rows)
        columns = list(zip(*rows, strict=True))
        fired = [any(one is True for one in column) or next(filter(None, column), False) for column in columns[:count]]
        return fired + [covered and any(one is True for one in column) for column in columns[count:]]


def _with(values: Mapping[str, Any], observed: Observed) -> dict[str, Any]:
    return {NOW: observed.now, LOOKUPS: observed.lookups, **values}


def _settled(entry: _Entry, outcome: object, observed: Observed) -> object:
    """A look-up that failed fires each rule that reads it, whatever else that says. None where one was never run."""
    if not entry.lookups:
        return outcome
    return entry.failure(observed) or (outcome if all(name in observed.lookups for name in entry.lookups) else None)
