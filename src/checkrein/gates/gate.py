"""The base class of gate kinds, and the context that a gate is given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import IntEnum
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from checkrein.config import Caps, Defect, GateConfig
from checkrein.core.events import Contacted
from checkrein.core.findings import Evidence, GateBroken, GateResult, Outcome
from checkrein.core.status import Stop
from checkrein.files.code import Sources
from checkrein.files.globs import Globs
from checkrein.gates.processes import run_shell
from checkrein.kernel.run import Run
from checkrein.sandbox import Finished, Sandbox

C = TypeVar("C", bound=GateConfig, covariant=True)


class GateCost(IntEnum):
    """The order in which gates start. From BROWSER up, none starts once a blocking gate has failed."""

    READING = 0
    PROGRAM = 1
    BROWSER = 2
    MODEL = 3
    TIMING = 4
    """Runs alone, since anything beside it would show in its figures."""
    PERSON = 5


@dataclass(frozen=True)
class GateContext:
    """What a gate checks, and the means to look at it."""

    run: Run
    """Where results and judges' calls are recorded."""
    evidence: Evidence
    limits: Caps
    again: bool = False
    """Whether to go without earlier results."""
    keep_going: bool = False
    """Whether expensive gates start even after a blocking one has failed."""
    proving: bool = False
    """Whether this is a copy with a defect put in, whose results say nothing about the real work."""
    sandbox: Sandbox | None = None
    """Set where an agent can have written what a command would run."""
    timeout: timedelta = timedelta(minutes=10)
    """Of the gate that is being checked."""
    results: dict[str, GateResult] = field(default_factory=dict)
    """Of the gates that have finished."""
    halts: list[Stop] = field(default_factory=list)
    """The caps and switches that kept a judge from being asked. They say nothing against the work."""

    @property
    def root(self) -> Path:
        """The folder to check. In a proof it is a copy of the project."""
        return self.evidence.root

    def files(self, globs: list[str]) -> list[str]:
        """The files that the globs match, relative to `root`. It blocks, and raises GateBroken if there is none."""
        if not (found := Globs(globs).files(self.root)):
            raise GateBroken(f"no file matches {', '.join(globs)}")
        return found

    async def shell(self, line: str) -> Finished:
        """Run a shell line in `root`. Where an agent can have written what it runs, that is in the sandbox."""
        if self.sandbox is None:
            return await run_shell(line, self.root)
        ran = await self.sandbox.run(line, self.timeout, gate=True)
        if ran.contacts:
            self.run.record(Contacted.of(ran.contacts))
        if problem := ran.limit or ran.overstepped:
            raise GateBroken(problem)
        return replace(ran, err=f"{ran.err}\n[{ran.refused}]") if ran.refused else ran

    def scrub(self, text: str) -> str:
        """For text that is about to be cut, since half a secret would get past the scrub."""
        return str(self.run.kernel.secrets.scrub(text))


class Gate(ABC, Generic[C]):
    """A kind of gate. A subclass names the class of its settings, as in `Gate[MySettings]`, and defines `check`."""

    cost: ClassVar[GateCost] = GateCost.PROGRAM
    """Cheap gates start first."""
    safe_on_agent_work: ClassVar[bool] = False
    """Whether it runs the files that it checks only through `context.shell`, or not at all."""

    def __init__(self, name: str, config: C, sources: Sources) -> None:
        """Raises ConfigError. Does nothing slow, since every command loads every gate."""
        self.name, self.config = name, config

    @abstractmethod
    async def check(self, context: GateContext) -> Outcome:
        """Raises GateBroken. On cancellation, which is how a timeout arrives, it ends all that it started."""

    def inputs(self) -> list[list[str]]:
        """Lists of globs for all that decides the result, or none if that is not known.

        Each list stands alone, so that a `!` in one cannot leave out what another reads.
        """
        return [self.config.inputs] if self.config.inputs else []

    def definition(self) -> object:
        """JSON for whatever else decides the result, beside the settings: a schema, or the digest of code."""
        return None

    def defects(self, root: Path) -> list[Defect]:
        """The faults that `check --prove` puts in. A kind may derive some from its settings."""
        return self.config.defects

    def readiness(self) -> str:
        """For `doctor`. Raises ConfigError if a library or an outside program is missing."""
        return self.config.kind


Gates = Mapping[str, Gate[GateConfig]]
