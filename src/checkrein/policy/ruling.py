"""What is ruled on, and what comes of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from checkrein.core.ladder import Rung, highest
from checkrein.core.schemas import Schema


@dataclass(frozen=True, eq=False)
class Target:
    """One thing that can be ruled on, such as a decision or one tool of an agent."""

    names: tuple[str, ...]
    """What a rule's `on` is matched against."""
    variables: Mapping[str, Schema]
    """What a condition can read. Each schema is its own root, and `{}` is anything."""
    start: Rung
    each: str | None = None
    """A variable that is given as a list, such as a line's commands. A condition sees one of them at a time."""
    confirm: bool = False
    """Whether the run's own actor must say yes, whatever the rules come to."""
    split: Callable[[Mapping[str, Any]], Sequence[Mapping[str, Any]]] | None = None
    """For a call that bundles several, such as edits: the values of each. A condition sees one at a time."""
    sends: Sequence[str] | None = None
    """The only fields of `input` that a model may be told, where some are withheld."""
    has_effect: bool = True
    """False where nothing is done that a quota could count."""
    exact: bool = False
    """Whether only an `on` that spells out its last name covers it, and no glob or flow does."""
    returns: Callable[[], Schema] = dict
    """Gives the schema of a tool's result. Few rules read that, so it is worked out only for them."""

    def parts(self, values: Mapping[str, Any]) -> Sequence[Mapping[str, Any]] | None:
        """None where the values are ruled on as a whole."""
        if self.each is not None:
            return [{**values, self.each: one} for one in values[self.each]]
        return self.split(values) if self.split else None

    @property
    def is_call(self) -> bool:
        """Whether it is a tool's call, which can go back to the model that made it."""
        return "tool" in self.variables


class LookupType(NamedTuple):
    """A look-up as the policy knows it: what it is on, and the schema of its value."""

    name: str
    on: Sequence[str]
    schema: Schema


@dataclass(frozen=True)
class Fired:
    """A rule that fired, or that could not be evaluated and so counts as fired."""

    id: str
    rung: Rung
    reason: str
    approvers: tuple[str, ...]
    error: str | None = None
    """Why the rule could not be evaluated. It may quote a value, so it is content."""
    live: bool = False
    """Whether it reads a look-up, the time or a quota's total."""
    public_reason: str | None = None
    """Set where the reason quotes, or the error may quote, what no model may be told."""


@dataclass(frozen=True)
class Ruling:
    """The rung that a proposal comes to, with the rules and allow entries that led there."""

    rung: Rung
    start: Rung
    """The starting rung, after the allow entries."""
    allowed: tuple[str, ...]
    fired: tuple[Fired, ...]
    only_to_confirm: bool = False
    """Whether nothing but the tool's `confirm` makes it wait."""
    provisional: bool = False
    """Whether it rests on look-ups or totals that were not read for it. Nothing may take effect on such a ruling."""
    sent_back: bool = False
    """Whether a call that a person would be asked about first goes back to its model, for what a rule found missing."""

    @property
    def rules(self) -> tuple[str, ...]:
        return tuple(rule.id for rule in self.fired)

    def raised_by(self, other: "Ruling") -> "Ruling":
        """For a proposal that amounts to a second one too."""
        rung, both = highest(self.rung, other.rung), (self, other)
        waiting = [one for one in both if one.rung == rung]
        return Ruling(
            rung,
            highest(self.start, other.start),
            self.allowed,
            (*self.fired, *(rule for rule in other.fired if rule.id not in self.rules)),
            only_to_confirm=all(one.only_to_confirm for one in waiting),
            provisional=self.provisional or other.provisional,
            sent_back=rung == "human_review" and any(one.sent_back or one.rung == "request_more_info" for one in both),
        )

    @property
    def approvers(self) -> tuple[str, ...]:
        return tuple(sorted({group for rule in self.fired for group in rule.approvers}))
