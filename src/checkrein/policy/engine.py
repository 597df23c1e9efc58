"""Which rules apply to what, and the rung that they come to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from itertools import accumulate, compress
from typing import Any
from weakref import WeakKeyDictionary

from checkrein.config import Allow, Rule
from checkrein.core.errors import ConfigError, hint
from checkrein.core.ladder import Rung, highest
from checkrein.core.plugins import Plugin, PluginError
from checkrein.core.threads import ThreadPool
from checkrein.policy.cel import Batch, Condition
from checkrein.policy.ruling import Fired, Ruling, Target
from checkrein.policy.static_types import ANYTHING, Shape
from checkrein.policy.syntax import Mistake
from checkrein.policy.type_check import check, check_one_target

LARGE = 1000
"""Conditions and values, beyond which a ruling takes more than a millisecond or two."""
_PER_EVALUATION = 20
"""What one call into the CEL library costs, counted in values."""
_THREADS = ThreadPool()
_WILDCARD = re.compile(r"[*?]|\[.+?\]")
_OF_ANY_TOOL = dict.fromkeys(("tool", "args", "input", "run", "actor"), ANYTHING)


class Policy:
    """A project's rules and allow entries, checked against the targets that they are on."""

    def __init__(
        self,
        rules: Sequence[Rule],
        allow: Sequence[Allow],
        targets: Sequence[Target],
        *,
        later: Sequence[str] = (),
    ) -> None:
        """Raises ConfigError for a rule that is wrong. `later` has globs for names that are not known yet."""
        self._rules, self._allow = tuple(rules), tuple(allow)
        self._conditions: dict[str, Condition] = {}
        self._plans: WeakKeyDictionary[Target, _Plan] = WeakKeyDictionary()
        scopes = _Scopes(targets, later)
        for entry in (*rules, *allow):
            with _naming(entry):
                if entry.id in self._conditions:
                    raise Mistake("has the id of an earlier rule or allow entry; give each its own")
                condition = self._conditions[entry.id] = Condition(entry.when)
                scopes.check(entry.on, condition)

    def rules_for(self, target: Target) -> list[Rule]:
        return [rule for rule in self._rules if _covers(rule.on, target)]

    def allow_for(self, target: Target) -> list[Allow]:
        return [entry for entry in self._allow if _covers(entry.on, target)]

    def plugins(self, target: Target | None = None) -> set[Plugin]:
        """The installed rule functions that are called for this target, or for any."""
        entries = (entry for entry in (*self._rules, *self._allow) if target is None or _covers(entry.on, target))
        functions = (function for entry in entries for function in self._conditions[entry.id].functions.values())
        return {function.plugin for function in functions if function.plugin.package}

    def is_large(self, target: Target, values: Mapping[str, Any]) -> bool:
        """Whether a ruling may hold up an event loop. Finding out takes far less than the ruling would."""
        batch = self._plan(target).batch
        if batch.calls_a_plugin:
            return True
        if (parts := target.parts(values)) is None:
            return batch.size(values, LARGE) >= LARGE
        sizes = (batch.size(part, LARGE) + _PER_EVALUATION for part in parts)
        return any(total >= LARGE for total in accumulate(sizes))

    async def rule_async(self, target: Target, values: Mapping[str, Any], *, at_least: Rung = "auto_approve") -> Ruling:
        """As `rule`, and in a thread if it is large. The values must not change meanwhile."""
        if self.is_large(target, values):
            return await _THREADS.run(partial(self.rule, target, values, at_least=at_least))
        return self.rule(target, values, at_least=at_least)

    def rule(self, target: Target, values: Mapping[str, Any], *, at_least: Rung = "auto_approve") -> Ruling:
        """The highest of the start, `at_least` and every rule that fires. No value makes this raise."""
        plan = self._plan(target)
        outcomes = plan.batch.evaluate(values) if (parts := target.parts(values)) is None else plan.of_each(parts)
        # A reason is as true as True, so a rule that could not be evaluated fires.
        fired = tuple(
            rule if outcome is True else _unevaluated(rule, str(outcome))
            for rule, outcome in zip(compress(plan.rules, outcomes), filter(None, outcomes), strict=False)
        )
        allowed = tuple(name for place, name in plan.allow if outcomes[place] is True)
        start = "auto_approve" if allowed else target.start
        ruled = highest(start, at_least, *{rule.rung for rule in fired})
        rung = highest(ruled, "human_review") if target.confirm else ruled
        lacking = "request_more_info" in (ruled, *(rule.rung for rule in fired))
        sent_back = target.is_call and rung == "human_review" and lacking
        return Ruling(rung, start, allowed, fired, rung != ruled, sent_back)

    def _plan(self, target: Target) -> "_Plan":
        if (plan := self._plans.get(target)) is None:
            plan = self._plans[target] = _Plan(target, self.rules_for(target), self.allow_for(target), self._conditions)
        return plan


class _Plan:
    """All that can be prepared for one target."""

    def __init__(self, target: Target, rules: list[Rule], allow: list[Allow], conditions: dict[str, Condition]) -> None:
        self.rules = [Fired(rule.id, rule.then, rule.reason, tuple(rule.approvers)) for rule in rules]
        self.allow = list(enumerate((entry.id for entry in allow), len(rules)))
        self.batch = Batch((conditions[entry.id] for entry in (*rules, *allow)), _shapes(target))

    def of_each(self, parts: Sequence[Mapping[str, Any]]) -> list[Any]:
        """A rule fires if it does for any one. An allow entry counts only where some entry allows every one."""
        rows = [self.batch.evaluate(part) for part in parts]
        count = len(self.rules)
        covered = all(any(outcome is True for outcome in row[count:]) for row in rows)
        columns = list(zip(*rows, strict=True))
        fired = [any(one is True for one in column) or next(filter(None, column), False) for column in columns[:count]]
        return fired + [covered and any(one is True for one in column) for column in columns[count:]]


def _unevaluated(rule: Fired, error: str) -> Fired:
    return Fired(rule.id, highest(rule.rung, "human_review"), rule.reason, rule.approvers, error)


class _Scopes:
    """What the variables may be, for each `on`."""

    def __init__(self, targets: Sequence[Target], later: Sequence[str]) -> None:
        self._variables = {target: _shapes(target) for target in targets}
        self._names = {name for target in targets for name in target.names}
        self._later = later
        self._found: dict[tuple[str, ...], tuple[dict[str, Shape], list[Target]]] = {}

    def check(self, on: list[str], condition: Condition) -> None:
        if tuple(on) not in self._found:
            self._found[tuple(on)] = self._find(on)
        variables, named = self._found[tuple(on)]
        check(condition, variables)
        for target in named:
            check_one_target(condition, self._variables[target], ".".join(target.names))

    def _find(self, on: list[str]) -> tuple[dict[str, Shape], list[Target]]:
        """The variables of all the targets taken together and, of several, those that `on` names exactly."""
        pending = [entry for entry in on if any(overlap(entry, glob) for glob in self._later)]
        for entry in on:
            if entry not in pending and not any(_matches(entry, name) for name in self._names):
                raise Mistake(f'is on "{entry}", which matches no flow or tool; {hint(entry, self._names)}')
        covered = [target for target in self._variables if _covers(on, target)]
        scopes = [self._variables[target] for target in covered] + ([_OF_ANY_TOOL] if pending else [])
        names = {name for scope in scopes for name in scope}
        together = {name: Shape.either(scope[name] for scope in scopes if name in scope) for name in names}
        named = [target for target in covered if not set(on).isdisjoint(target.names)]
        return together, named if len(scopes) > 1 else []


def _shapes(target: Target) -> dict[str, Shape]:
    return {name: Shape.of(schema) for name, schema in target.variables.items()}


def _covers(on: list[str], target: Target) -> bool:
    return any(_matches(entry, name) for entry in on for name in target.names)


def _matches(entry: str, name: str) -> bool:
    return entry == name or fnmatchcase(name, entry)


def overlap(one: str, other: str) -> bool:
    """Whether some name could match both globs, judged by their fixed ends."""
    first, second = _WILDCARD.split(one), _WILDCARD.split(other)
    if len(first) == 1 or len(second) == 1:
        return fnmatchcase(one, other) or fnmatchcase(other, one)
    starts_alike = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts_alike and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))


@contextmanager
def _naming(entry: Allow) -> Iterator[None]:
    name = f'{"rule" if isinstance(entry, Rule) else "allow entry"} "{entry.id}"'
    try:
        yield
    except Mistake as mistake:
        raise ConfigError(f"{name} {mistake}") from None
    except PluginError as error:
        raise PluginError(f"{name}: {error}") from error.__cause__
    except RecursionError:
        raise ConfigError(f"{name} is nested too deeply; split it into several") from None
