"""A ruling as the solver's terms. It mirrors `policy/plan.py`, and a differential test holds the two together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

import z3

from checkrein.config import Quota
from checkrein.core.actors import REQUESTER
from checkrein.core.ladder import RUNGS, Rung
from checkrein.core.schemas import Schema
from checkrein.flows.capability import CapabilityFlow
from checkrein.flows.decision import DecisionFlow
from checkrein.policy.cel import NOW, Condition
from checkrein.policy.quotas import LARGEST, expressions_of
from checkrein.policy.reasons import LOOKUPS
from checkrein.policy.scopes import covers
from checkrein.proofs.conditions import Encoder
from checkrein.proofs.schemas import fits
from checkrein.proofs.subjects import Subject
from checkrein.proofs.values import FALSE, TRUE, Kind, Term, Universe, both, either, real, string

REVIEW = RUNGS.index("human_review")
A_REVIEW = "a reviewer"
"""Among what a ruling needs: a person's review, as against a confirmation alone."""
_OPTIONAL = ("trusted_args", "files")
parsed = lru_cache(maxsize=4096)(Condition)


class Outcome(NamedTuple):
    """How a condition comes out. It is false where it does neither."""

    holds: Term
    fails: Term


class Raise(NamedTuple):
    """What a rule or a quota adds to a ruling."""

    id: str
    rung: Term
    fires: Term
    approvers: Sequence[str]


@dataclass(frozen=True)
class Ruled:
    """A ruling, for whichever values the solver picks."""

    subject: Subject
    start: Term
    raises: list[Raise]

    def without(self, rule: str) -> "Ruled":
        return Ruled(self.subject, self.start, [one for one in self.raises if one.id != rule])

    def reaches(self, level: int, *, confirming: bool = True) -> Term:
        if confirming and self.subject.target.confirm and level <= REVIEW:
            return TRUE
        return either([self.start >= level, *(both(one.fires, one.rung >= level) for one in self.raises)])

    @property
    def groups(self) -> set[str]:
        return {A_REVIEW, REQUESTER, *self.subject.approvers, *(name for one in self.raises for name in one.approvers)}

    def needs(self, group: str) -> Term:
        if group == REQUESTER:
            return z3.BoolVal(self.subject.target.confirm)
        always = group == A_REVIEW or group in self.subject.approvers
        named = (one.fires for one in self.raises if group in one.approvers)
        return either([self.reaches(REVIEW, confirming=False) if always else FALSE, *named])

    @property
    def sent_back(self) -> Term:
        """Whether a rule sends a call back to its model, so that nobody is asked about it."""
        lacking = (both(one.fires, one.rung == RUNGS.index("request_more_info")) for one in self.raises)
        return either(lacking) if self.subject.target.is_call else FALSE

    def is_looser_than(self, other: "Ruled") -> Term:
        lower = (z3.And(other.reaches(level), z3.Not(self.reaches(level))) for level in range(1, len(RUNGS)))
        fewer = either(z3.And(other.needs(group), z3.Not(self.needs(group))) for group in sorted(other.groups))
        may_run = z3.Not(z3.Or(self.reaches(REVIEW + 1), self.sent_back))
        asks_fewer = z3.And(other.reaches(REVIEW), z3.Not(self.reaches(REVIEW + 1)), fewer)
        return either([*lower, asks_fewer, both(other.sent_back, may_run)])


class Proposal:
    """Any valid proposal to one subject, with whatever its look-ups and quotas may show."""

    def __init__(self, subject: Subject, longest: int | None, ignored: Callable[[str], bool] = lambda _: False) -> None:
        """Of a condition that is `ignored`, a proof knows nothing and an example hopes that it is false."""
        self.subject, self._ignored, self.universe = subject, ignored, Universe(longest)
        names = (*subject.target.variables, NOW, LOOKUPS)
        self.variables = {name: self.universe.given().value for name in names}
        self.encoder = Encoder(self.universe, self.variables)
        self.read: set[str] = set()
        """The variables that some condition reads."""
        self.lookups: set[str] = set()
        self.used: dict[str, Term] = {}
        """For each quota, the total before this proposal."""
        self.patterns: dict[str, Term] = {}
        """For a tool that is not known yet, whether each `on` covers it."""
        self.conditions: dict[str, str] = {}
        """Those that were asked about, by the id of their rule."""
        self.universe.facts += self.variables[NOW].is_(Kind.STRING), self.variables[LOOKUPS].is_(Kind.OBJECT)
        self.universe.facts.append(self.fits(subject))

    def fits(self, subject: Subject) -> Term:
        parts = []
        for name, schema in subject.target.variables.items():
            if (value := self.variables.get(name)) is not None:
                whole = _all_required(schema) if name in ("run", "command") else schema
                may_lack = name == "answer" and not isinstance(subject.flow, CapabilityFlow)
                lacks = value.failed if may_lack and not self.universe.longest else FALSE
                parts.append(either([lacks, fits(self.universe, value, whole, whole)]))
        return both(*parts)

    def covered(self, subject: Subject, on: Sequence[str]) -> Term:
        if not subject.later:
            return z3.BoolVal(covers(on, subject.target))
        return either(self._matches(pattern) for pattern in on if subject.may_be([pattern]))

    def _matches(self, pattern: str) -> Term:
        if pattern not in self.patterns:
            self.patterns[pattern] = TRUE if pattern == "*" else z3.FreshBool()
            for name, glob in (pair for other in self.patterns for pair in ((pattern, other), (other, pattern))):
                if not any(mark in name for mark in "*?[") and fnmatchcase(name, glob):
                    self.universe.facts.append(z3.Implies(self.patterns[name], self.patterns[glob]))
        return self.patterns[pattern]

    def outcome(self, subject: Subject, id: str, when: str) -> Outcome:
        if self._ignored(when) and self.universe.longest:
            return Outcome(FALSE, FALSE)
        condition, self.conditions[id] = parsed(when), when
        value = self.encoder.unknown(when) if self._ignored(when) else self.encoder.value(condition)
        sound = self._looked_up(subject, [condition])
        return Outcome(both(sound, value.gives(True)), z3.Not(both(sound, value.is_(Kind.BOOLEAN))))

    def _looked_up(self, subject: Subject, conditions: Iterable[Condition]) -> Term:
        """Whether every look-up that they read has a value. One that fails fires the rule, whatever else that says."""
        paths, found = [path for condition in conditions for path in condition.paths], []
        self.read |= {path[0] for path in paths}
        for name, lookup in subject.project.kernel.lookups.items():
            if any(path[0] == LOOKUPS and path[1:2] in ((), (name,)) for path in paths):
                value = self.universe.field(self.variables[LOOKUPS], name)
                if name not in self.lookups and (own := self.subject.project.kernel.lookups.get(name)):
                    schema = own.type.schema
                    self.universe.facts.append(z3.Or(value.failed, fits(self.universe, value, schema, schema)))
                self.lookups.add(name)
                found.append(z3.Implies(self.covered(subject, lookup.type.on), z3.Not(value.failed)))
        return both(*found)

    def ruled(self, subject: Subject) -> Ruled:
        """`subject` is this proposal's own, or the same one under another configuration."""
        config, raises = subject.project.kernel.config, []
        for rule in (rule for rule in config.rules if subject.may_be(rule.on)):
            holds, fails = self.outcome(subject, rule.id, rule.when)
            # Where a call has several parts, one for which the rule holds hides the failure of another.
            has_parts = subject.later or subject.target.each or subject.target.split
            shown = self.encoder.unknown(("shown", rule.when)).truth if has_parts else TRUE
            fires = both(self.covered(subject, rule.on), z3.Or(holds, fails))
            raises.append(Raise(rule.id, _rung(rule.then, both(fails, shown)), fires, rule.approvers))
        if subject.target.has_effect:
            raises += (self._quota(subject, quota) for quota in config.quotas if subject.may_be(quota.on))
        allowed = either(
            both(self.covered(subject, entry.on), self.outcome(subject, entry.id, entry.when).holds)
            for entry in config.allow
            if subject.may_be(entry.on)
        )
        start = RUNGS.index(subject.target.start)
        if subject.later and not self.universe.longest:
            start = z3.If(self.encoder.unknown("start").truth, 0, z3.ToInt(self.encoder.unknown("start").number) % 4)
        if isinstance(subject.flow, DecisionFlow):
            raises.append(Raise("", self._recommended(), TRUE, ()))
        return Ruled(subject, z3.If(allowed, 0, start), raises)

    def _recommended(self) -> Term:
        answer, rung = self.variables["answer"], z3.IntVal(REVIEW)
        said = self.universe.field(answer, "recommended_action").only_if(answer.is_(Kind.OBJECT))
        for level, name in enumerate(RUNGS):
            rung = z3.If(z3.And(said.is_(Kind.STRING), said.text == string(name)), level, rung)
        return rung

    def _quota(self, subject: Subject, quota: Quota) -> Raise:
        expressions = expressions_of(quota)
        sound = self._looked_up(subject, expressions)
        used: Term = self.used.setdefault(quota.id, z3.FreshReal())
        if self.universe.longest:
            amount, per = map(self.encoder.value, expressions)
            sound = both(
                sound, amount.is_(Kind.NUMBER), amount.number >= 0, amount.number <= LARGEST, z3.Not(per.failed)
            )
        else:
            # A proof needs only that the same expression counts the same.
            amount = self.encoder.unknown(("amount", quota.amount, quota.per))
            sound = both(sound, z3.Not(amount.failed))
        self.universe.facts.append(used >= 0)
        over = z3.And(amount.number > 0, used + amount.number > real(quota.limit))
        fires = both(self.covered(subject, quota.on), z3.Or(over, z3.Not(sound)))
        return Raise(quota.id, _rung(quota.then, z3.Not(sound)), fires, quota.approvers)

    def gaps(self, rules: Iterable[str]) -> list[str]:
        """Those of the rules that call something which is not encoded, each with what it calls."""
        found = {id: sorted(set(self.encoder.gaps(parsed(self.conditions[id]).tree))) for id in rules}
        return [f'"{id}" ({", ".join(names)})' for id, names in found.items() if names]


def _rung(then: Rung, fails: Term) -> Term:
    return z3.If(fails, max(RUNGS.index(then), REVIEW), RUNGS.index(then))


def _all_required(schema: Schema) -> Schema:
    """The harness makes these values itself, with every field that is not optional."""
    fields = {name: _all_required(one) for name, one in schema.get("properties", {}).items() if name not in _OPTIONAL}
    whole = (
        {**schema, "properties": schema["properties"] | fields, "required": list(fields)} if fields else dict(schema)
    )
    return whole | {"items": _all_required(schema["items"])} if "items" in schema else whole
