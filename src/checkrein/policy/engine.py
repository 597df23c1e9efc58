"""Which rules apply to what, and the rung that they come to."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import accumulate, chain
from typing import Any
from weakref import WeakKeyDictionary

from checkrein.config import Allow, Invariant, Quota, Rule
from checkrein.core.errors import ConfigError
from checkrein.core.events import Observed
from checkrein.core.ladder import Rung
from checkrein.core.plugins import Plugin, PluginError
from checkrein.core.threads import ThreadPool
from checkrein.policy.cel import Condition
from checkrein.policy.plan import Age, Plan
from checkrein.policy.quotas import Demand, Meter, expressions_of
from checkrein.policy.reasons import LOOKUPS, quoted_paths
from checkrein.policy.ruling import LookupType, Ruling, Target
from checkrein.policy.scopes import Scopes, covers
from checkrein.policy.static_types import KINDS, Shape
from checkrein.policy.syntax import Mistake, format_field

LARGE = 1000
"""Conditions and values, beyond which a ruling takes more than a millisecond or two."""
_PER_EVALUATION = 20
"""What one call into the CEL library costs, counted in values."""
_THREADS = ThreadPool()


class Policy:
    """A project's rules, allow entries and quotas, checked against the targets that they are on."""

    def __init__(
        self,
        rules: Sequence[Rule],
        allow: Sequence[Allow],
        targets: Sequence[Target],
        *,
        later: Sequence[str] = (),
        lookups: Sequence[LookupType] = (),
        quotas: Sequence[Quota] = (),
        invariants: Sequence[Invariant] = (),
    ) -> None:
        """Raises ConfigError for a rule that is wrong. `later` has globs for names that are not known yet."""
        self._rules, self._allow, self._quotas = tuple(rules), tuple(allow), tuple(quotas)
        self._conditions: dict[str, Condition] = {}
        self._expressions: dict[str, tuple[Condition, Condition]] = {}
        self._plans: WeakKeyDictionary[Target, Plan] = WeakKeyDictionary()
        self._scopes, self.later = Scopes(targets, later, lookups), later
        for lookup in lookups:
            with _naming(f"lookups.{lookup.name}"):
                self._scopes.covered(lookup.on)
        for entry in (*rules, *allow):
            with _naming(f'{"rule" if isinstance(entry, Rule) else "allow entry"} "{entry.id}"'):
                if entry.id in self._conditions:
                    raise Mistake("has the id of an earlier rule or allow entry; give each its own")
                condition = self._conditions[entry.id] = Condition(entry.when)
                self._check(entry, condition)
        for quota in quotas:
            with _naming(f'quota "{quota.id}"'):
                self._add_quota(quota)
        for invariant in invariants:
            with _naming(f'invariant "{invariant.id}"'):
                self._scopes.check(invariant.on, Condition(invariant.when))
        conditions = chain(self._conditions.values(), *self._expressions.values())
        self.reads_results = any(condition.reads_results for condition in conditions)
        """Whether anything reads what earlier calls returned, which must then be kept at hand."""

    def _add_quota(self, quota: Quota) -> None:
        if quota.id in self._conditions or quota.id in self._expressions:
            raise Mistake("has the id of a rule, an allow entry or an earlier quota; give each its own")
        covered, pending = self._scopes.covered(quota.on)
        if not pending and not any(target.has_effect for target in covered):
            raise Mistake("is on no tool or flow that has an effect; put it on the team's name or its tools")
        expressions = self._expressions[quota.id] = expressions_of(quota)
        self._check(quota, *expressions)

    def _check(self, entry: Allow | Quota, *conditions: Condition) -> None:
        """Of what a reason quotes only look-ups are checked, since other braces may be meant as they stand."""
        quoted = quoted_paths(entry.reason) if isinstance(entry, Rule | Quota) else ()
        reads = [Condition(reduce(format_field, path), gives=tuple(KINDS)) for path in quoted if path[0] == LOOKUPS]
        for condition in (*conditions, *reads):
            self._scopes.check(entry.on, condition)

    def rules_for(self, target: Target) -> list[Rule]:
        return [rule for rule in self._rules if covers(rule.on, target)]

    def allow_for(self, target: Target) -> list[Allow]:
        return [entry for entry in self._allow if covers(entry.on, target)]

    def quotas_for(self, target: Target) -> list[Quota]:
        return [quota for quota in self._quotas if target.has_effect and covers(quota.on, target)]

    def plugins(self, target: Target | None = None) -> set[Plugin]:
        """The installed rule functions that are called for this target, or for any."""
        entries = (entry for entry in (*self._rules, *self._allow) if target is None or covers(entry.on, target))
        conditions = [self._conditions[entry.id] for entry in entries]
        for quota in self._quotas if target is None else self.quotas_for(target):
            conditions += self._expressions[quota.id]
        functions = (function for condition in conditions for function in condition.functions.values())
        return {function.plugin for function in functions if function.plugin.package}

    def is_large(self, target: Target, values: Mapping[str, Any]) -> bool:
        """Whether a ruling may hold up an event loop. Finding out takes far less than the ruling would."""
        batch = self.plan(target).batch
        if batch.calls_a_plugin:
            return True
        if (parts := target.parts(values)) is None:
            return batch.size(values, LARGE) >= LARGE
        sizes = (batch.size(part, LARGE) + _PER_EVALUATION for part in parts)
        return any(total >= LARGE for total in accumulate(sizes))

    async def rule_async(
        self,
        target: Target,
        values: Mapping[str, Any],
        *,
        at_least: Rung = "auto_approve",
        observed: Observed | None = None,
        age: Age = "fresh",
    ) -> Ruling:
        """As `rule`, and in a thread if it is large. The values must not change meanwhile."""
        rule = partial(self.rule, target, values, at_least=at_least, observed=observed, age=age)
        large = self.is_large(target, {LOOKUPS: observed.lookups, **values} if observed else values)
        return await _THREADS.run(rule) if large else rule()

    async def demands(
        self, target: Target, values: Mapping[str, Any], observed: Observed
    ) -> tuple[list[Demand], dict[str, str]]:
        """What a proposal asks of each quota, and for those that cannot say, why not."""
        plan = self.plan(target)
        work = partial(plan.demands, values, observed)
        large = any(meter.is_large({LOOKUPS: observed.lookups, **values}, LARGE) for meter in plan.meters)
        return await _THREADS.run(work) if large else work()

    def rule(
        self,
        target: Target,
        values: Mapping[str, Any],
        *,
        at_least: Rung = "auto_approve",
        observed: Observed | None = None,
        age: Age = "fresh",
    ) -> Ruling:
        """The highest of the start, `at_least` and every rule and quota that fires. No value makes this raise."""
        return self.plan(target).rule(values, at_least, observed, age)

    def variables(self, target: Target) -> dict[str, Shape]:
        return self._scopes.of(target)

    def plan(self, target: Target) -> Plan:
        if (plan := self._plans.get(target)) is None:
            variables, conditions = self._scopes.of(target), self._conditions
            plan = self._plans[target] = Plan(
                target,
                variables,
                [(rule, conditions[rule.id]) for rule in self.rules_for(target)],
                [(entry, conditions[entry.id]) for entry in self.allow_for(target)],
                [Meter(one, self._expressions[one.id], variables, target.each) for one in self.quotas_for(target)],
            )
        return plan


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise ConfigError(f"{name} {mistake}") from None
    except PluginError as error:
        raise PluginError(f"{name}: {error}") from error.__cause__
    except RecursionError:
        raise ConfigError(f"{name} is nested too deeply; split it into several") from None
