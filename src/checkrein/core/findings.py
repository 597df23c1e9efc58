"""The evidence that gates are given, their findings, and the reports of `check` and `prove`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from checkrein.core.events import Checked, Environment, Event, GateStatus, ProofStatus
from checkrein.core.results import Printable
from checkrein.core.status import Status


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call as the journal has it."""

    tool: str
    args: Any
    status: str
    result: Any = None
    page: bool = False
    """Whether the result is a web page that the browser read."""


@dataclass(frozen=True, slots=True)
class Page:
    """A web page, with its secrets masked."""

    url: str
    title: str
    text: str
    """Its text and controls, as the model would be sent them."""
    html: str


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the harness gathered for a gate. Outside an agent's run there is only `root`."""

    root: Path
    """The folder to check. Under `check --prove` it is a copy, so read files from here."""
    goal: str | None = None
    input: Any = None
    answer: Any = None
    """The agent's final answer."""
    calls: Sequence[Call] = ()
    """Each has its `tool`, `args`, `status` and `result`."""
    page: Page | None = None
    """The browser's page as it is now, where the run has one open."""
    diff: str | None = None
    """In a team, the git diff of the task, or of all tasks together."""


@dataclass(frozen=True, slots=True)
class Finding(Printable):
    """One fault that a gate found, and where it is."""

    message: str
    file: str | None = None
    """Relative to the project."""
    line: int | None = None
    check: str | None = None
    """A short, fixed name for the kind of fault, by which `report` counts it."""
    informs: bool = False
    """Whether it is only shown, and does not fail the gate."""

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}: " if self.file and self.line else f"{self.file}: " if self.file else ""
        return where + self.message


@dataclass(slots=True)
class Outcome:
    """What a gate's `check` returns. The gate passes if it has no findings, or only ones that inform."""

    findings: list[Finding] = field(default_factory=list)
    note: str = ""
    """What was checked, such as `12 files`."""
    samples: dict[str, list[float]] = field(default_factory=dict)
    screenshots: list[str] = field(default_factory=list)
    approval: str | None = None
    """The sign-off that it waits for."""

    def measure(
        self,
        name: str,
        samples: list[float],
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        **finding: Any,
    ) -> None:
        """Keep every sample, and judge their median."""
        self.samples[name], middle = samples, median(samples)
        shown = f" (the median of {', '.join(f'{sample:g}' for sample in samples)})" * (len(samples) > 1)
        if at_least is not None and not middle >= at_least:
            self.findings.append(Finding(f"{name} is {middle:g}{shown}; at least {at_least:g}", **finding))
        if at_most is not None and not middle <= at_most:
            self.findings.append(Finding(f"{name} is {middle:g}{shown}; at most {at_most:g}", **finding))


class GateBroken(Exception):
    """Raised when a gate cannot run its check. The gate is then `broken`, which never counts as a pass."""


@dataclass(frozen=True, kw_only=True)
class GateResult(Printable):
    """How one gate came out, with its findings."""

    gate: str
    kind: str
    status: GateStatus
    blocking: bool
    findings: list[Finding]
    note: str
    samples: dict[str, list[float]]
    screenshots: list[str]
    approval: str | None
    cached: bool
    """Whether this is an earlier result, for the same inputs and settings."""
    duration_ms: int
    where: Environment
    """`system`, `ci`, and the `commit` if there is one."""

    @property
    def blocks(self) -> bool:
        return self.blocking and self.status != "passed"

    @classmethod
    def of(cls, event: Event) -> "GateResult":
        checked = event.view(Checked)
        return cls(
            gate=checked.gate,
            kind=checked.gate_kind,
            status=checked.status,
            blocking=checked.blocking,
            findings=[Finding(*finding) for finding in checked.findings],
            note=checked.note,
            samples=dict(checked.samples),
            screenshots=list(checked.screenshots),
            approval=checked.approval,
            cached=checked.cached,
            duration_ms=checked.duration_ms,
            where=checked.where,
        )


@dataclass(frozen=True, kw_only=True)
class CheckReport(Printable):
    """The result of `check`: every gate that ran, and the verdict on them all."""

    run: str
    status: Status
    """`done` if every blocking gate passed, `waiting` if only a sign-off is missing, or else `unverified`."""
    reason: str
    gates: list[GateResult]
    """Each has its `gate`, `status`, `blocking` and `findings`."""
    not_covered: list[str]


@dataclass(frozen=True, slots=True)
class Trial(Printable):
    """Whether a gate caught one planted defect."""

    defect: str
    refused: bool
    reason: str
    """The finding that caught the defect, or else what went wrong."""


@dataclass(frozen=True, kw_only=True)
class Proof(Printable):
    """Whether one gate refused each of its planted defects."""

    gate: str
    kind: str
    status: ProofStatus
    """`proved` if it refused every defect, and `unproven` if it has none."""
    reason: str
    defects: list[Trial]
    duration_ms: int
    where: Environment

    @classmethod
    def of(cls, event: Event) -> "Proof":
        checked = event.view(Checked)
        return cls(
            gate=checked.gate,
            kind=checked.gate_kind,
            status=checked.proof or "unproven",
            reason=checked.reason,
            defects=[Trial(*trial) for trial in checked.trials],
            duration_ms=checked.duration_ms,
            where=checked.where,
        )


@dataclass(frozen=True, kw_only=True)
class ProofReport(Printable):
    """The result of `prove`: a proof for each gate, and the verdict on them all."""

    run: str
    status: Status
    """`done` unless a proof failed, and then `unverified`."""
    reason: str
    gates: list[Proof]
    not_covered: list[str]
