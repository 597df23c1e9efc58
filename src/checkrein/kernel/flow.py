"""What the kernel needs from a flow."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from checkrein.config import ApprovalConfig
from checkrein.core.contracts import Contract, require
from checkrein.core.errors import ConfigError, InputError
from checkrein.core.events import Reservation
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.values import quote
from checkrein.kernel.cases import Case
from checkrein.kernel.effects import Effect
from checkrein.kernel.run import Run
from checkrein.policy import Target


@dataclass(frozen=True, slots=True)
class Reversal:
    """An effect that took place, and how to reverse it."""

    key: str
    tool: str
    args: Any
    effect: Effect | None
    """None where it cannot be reversed."""
    repeatable: bool = False
    reserved: Sequence[Reservation] = ()
    """What the effect took from quotas."""
    lacks: str = ""
    """Where it has an undo that cannot be called: what is not on record."""

    def __str__(self) -> str:
        return f"{self.tool} {quote(self.args, 200)}"


@dataclass(frozen=True, slots=True)
class Editable:
    """What an approver's edit is held to."""

    contract: Contract
    what: str
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """The fields that must keep these values."""
    refusal: str = "{} cannot be edited; reject the call, and say what to do instead"


class Flow(ABC):
    """A short arrangement of the one path."""

    kind: ClassVar[str]
    name: str
    config: ApprovalConfig
    targets: list[Target]

    @property
    def local(self) -> bool:
        """Whether its runs hold something on one machine, such as a browser or a worktree."""
        return False

    @abstractmethod
    async def advance(self, run: Run) -> Stop:
        """Go on from wherever the run's record stands. What is on record is never done again."""

    async def load_related(self, run: Run, *, for_undo: bool) -> None:  # noqa: B027
        """Read the other runs that `case` needs or, for an undo, that `reversals` does. Neither reads the journal."""

    def case(self, state: State, key: str) -> Case:
        """A proposal of this run, with any edit, as today's policy would see it."""
        raise ConfigError(f"{self.name} makes no proposals")

    def example(self, on: str, values: dict[str, Any]) -> Case:
        """A made-up proposal, for `policy test`."""
        raise InputError(f"{self.name} makes no proposals")

    def editable(self, state: State, key: str) -> Editable | None:
        """None where a proposal can only be approved or rejected as it is."""
        return None

    def can_revise(self, key: str) -> bool:
        """Whether a person can send this proposal back to be made again."""
        return False

    def check_edit(self, state: State, key: str, edit: Any) -> Any:
        """An approver's edit after its contract."""
        if (editable := self.editable(state, key)) is None:
            raise InputError("this cannot be edited; approve or reject it as it is")
        checked = require(editable.contract, edit, editable.what)
        for name, value in editable.fixed.items():
            if checked.get(name) != value:
                raise InputError(said := editable.refusal.format(name), [([name], said)])
        return checked

    def edited(self, state: State, case: Case, edit: Any) -> Case:
        """The case as it would be with this edit."""
        return replace(case, values=case.values | {case.editable: edit})

    def reversals(self, state: State) -> list[Reversal]:
        """The run's effects, newest first."""
        return []


FlowOf = Callable[[State], Flow]
