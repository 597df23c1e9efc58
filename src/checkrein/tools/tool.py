"""Describes one tool, whether it is a function, a server's, another agent or part of a toolset."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from checkrein.config import ToolConfig
from checkrein.config.tools import Context
from checkrein.core.contracts import Contract, format_problems
from checkrein.core.ladder import Rung
from checkrein.core.schemas import Schema
from checkrein.core.secrets import Secrets, holds_a_mask
from checkrein.core.values import loads
from checkrein.kernel.proposal_functions import ProposalFunction

TIMEOUT = timedelta(minutes=5)


@dataclass(frozen=True, eq=False)
class Tool:
    """A tool that a model can call: its name, its contract, its options, and what runs it."""

    name: str
    description: str
    contract: Contract
    options: ToolConfig
    source: str
    """As the configuration names it."""
    call: Callable[[Context, dict[str, Any]], Awaitable[Any]] | None
    """None for a server's tool while it is known only from the record, for an agent, and for a toolset's."""
    undo: Callable[[Context, dict[str, Any], Any], Awaitable[Any]] | None = None
    undo_is_repeatable: bool = False
    undo_needs_result: bool = True
    agent: str | None = None
    """The agent that it hands a goal to."""
    toolset: str | None = None
    """The stateful toolset that makes its calls."""
    variables: Mapping[str, Schema] = field(default_factory=dict)
    """What else rules can read about a call."""
    shows: Callable[[dict[str, Any], dict[str, Any]], dict[str, Any]] | None = None
    """Those variables, from the arguments and what the toolset's `look` found. It needs no open toolset."""
    each: str | None = None
    """The one of them that is a list, and is ruled on item by item."""
    split: Callable[[Mapping[str, Any]], Sequence[Mapping[str, Any]]] | None = None
    """For a call that bundles several: the values of each, which are ruled on one by one."""
    fixed: Sequence[str] = ()
    """Arguments that an approver cannot edit."""
    preview: ProposalFunction | None = None
    exact: bool = False
    """Whether only a rule that spells out its name covers it."""
    returns: Callable[[], Schema] = dict
    """Gives the schema of its result, as far as that is known."""

    def read(self, text: str, secrets: Secrets) -> dict[str, Any] | str:
        """The arguments in this JSON as the rules and the tool must see them, or else what is wrong with them."""
        written = loads(text)
        if holds_a_mask(text) or secrets.scrub(written) != written:
            return "its arguments held a secret, which a model may not pass on"
        args, problems = self.contract.check(written)
        if problems or not isinstance(args, dict):
            return f"bad arguments: {format_problems(problems) or 'give an object'}"
        return args

    @property
    def names(self) -> tuple[str, ...]:
        """What a rule can be `on`."""
        return (self.toolset, self.name) if self.toolset else (self.name,)

    @property
    def start(self) -> Rung:
        return self.options.floor or ("auto_approve" if self.options.read_only else "human_review")

    @property
    def repeatable(self) -> bool:
        return self.options.read_only or self.options.idempotent
