"""Done means verified: when an agent, ours or an outside one, says that it has finished, the harness checks the work.

Changes to protected files go to a person, then the gates run, and findings go back until the attempts are used up.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from checkrein.config import AgentConfig
from checkrein.config.guard import GuardConfig
from checkrein.core.status import Stop
from checkrein.gates import protect
from checkrein.gates.gate import GateContext, Gates
from checkrein.gates.runner import run_gates
from checkrein.gates.verdict import format_failures, passed, sign_offs
from checkrein.kernel.run import Run

FINDINGS = "findings"
Digests = Mapping[str, str | None]
"""By the name of a file, or None for one that is gone."""


def findings(text: str) -> Stop:
    """The work is not done, for a reason that the agent can mend."""
    return Stop("unverified", text, cause=FINDINGS)


class Verification(ABC):
    """One attempt to verify a run's work. A subclass says how its agent is told, and how a person is asked."""

    work: ClassVar[str]
    """What the gates check, in a word."""

    def __init__(self, run: Run, config: AgentConfig | GuardConfig, gates: Gates, root: Path) -> None:
        self.run, self.config, self.gates, self.root = run, config, gates, root

    async def check(self, snapshot: dict[str, Any] | None, output: Any = None) -> Stop:
        """`snapshot` is of the protected files when the run began, and `output` is for a run that passes."""
        if snapshot and (stop := await self._review(snapshot)):
            return stop
        if isinstance(context := await self.gate_context(), Stop):
            return context
        results = await run_gates(self.gates, self.config.verify, context)
        if failures := format_failures(results):
            return next(iter(context.halts), None) or sign_offs(results) or findings(failures)
        return passed(results, self.work, output)

    def conclude(self, stop: Stop) -> Stop | None:
        """None where the agent has been told, and goes on."""
        if self.can_be_mended(stop) and self.failed_attempts + 1 < self.config.limits.verify_attempts:
            self.tell_agent(stop)
            return None
        if stop.cause == FINDINGS:
            return Stop("unverified", f"The gates did not pass, and {self.why_no_retry}. {stop.reason}")
        return stop

    async def _review(self, snapshot: dict[str, Any]) -> Stop | None:
        """None if nothing protected has changed, or a person has approved these very changes."""
        try:
            changed = await protect.changes(self.run, self.gates, snapshot, self.root)
        except OSError as error:
            return findings(f"The protected files cannot be read: {error}")
        approved = {name: digest for digests in self.approved_writes() for name, digest in digests.items()}
        changed = {name: digest for name, digest in changed.items() if approved.get(name, "") != digest}
        return await self.ask_about(changed, protect.format_changes(changed, snapshot))

    def can_be_mended(self, stop: Stop) -> bool:
        return stop.cause == FINDINGS

    @property
    def why_no_retry(self) -> str:
        return f"limits.verify_attempts is {self.config.limits.verify_attempts}"

    @property
    @abstractmethod
    def failed_attempts(self) -> int: ...

    @abstractmethod
    def approved_writes(self) -> Iterator[Digests]:
        """What people have agreed that files may hold, oldest first. Nobody is asked about those bytes again."""

    @abstractmethod
    async def ask_about(self, changed: Digests, shown: dict[str, str]) -> Stop | None:
        """Put the changes, which may be none, to a person. None once they are approved."""

    @abstractmethod
    async def gate_context(self) -> GateContext | Stop:
        """What the gates are given, or why they are not run."""

    @abstractmethod
    def tell_agent(self, stop: Stop) -> None: ...
