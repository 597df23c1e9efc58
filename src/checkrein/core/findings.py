"""What gates are shown, and what they find."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from checkrein.core.events import Event, GateStatus, ProofStatus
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
    """The agent's claim."""
    calls: Sequence[Call] = ()
    """Each has its `tool`, `args`, `status` and `result`."""
    page: Page | None = None
    """The browser's page as it is now, where the run has one open."""
    diff: str | None = None
    """In a team, what the task or the whole has changed, as git writes it."""


@dataclass(frozen=True, slots=True)
class Finding(Printable):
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
    """What one kind of gate hands back. It has passed if no finding counts against it."""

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
    """The gate could not do its work, so nothing is known of the work. That is never a pass."""


@dataclass(frozen=True, kw_only=True)
class GateResult(Printable):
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
    where: dict[str, Any]
    """`system`, `ci`, and the `commit` if there is one."""

    @property
    def blocks(self) -> bool:
        return self.blocking and self.status != "passed"

    @classmethod
    def of(cls, checked: Event) -> "GateResult":
        facts, content = checked.facts, checked.content
        return cls(
            gate=facts["gate"],
            kind=facts["gate_kind"],
            status=facts["status"],
            blocking=facts["blocking"],
            findings=[Finding(*finding) for finding in content.get("findings", ())],
            note=content.get("note", ""),
            samples=content.get("samples", {}),
            screenshots=content.get("screenshots", []),
            approval=facts["approval"],
            cached=facts["cached"],
            duration_ms=facts["duration_ms"],
            where=facts["where"],
        )


@dataclass(frozen=True, kw_only=True)
class CheckReport(Printable):
    run: str
    status: Status
    """`done` if every blocking gate passed, `waiting` if only a sign-off is missing, or else `unverified`."""
    reason: str
    gates: list[GateResult]
    """Each has its `gate`, `status`, `blocking` and `findings`."""
    not_covered: list[str]


@dataclass(frozen=True, slots=True)
class Trial(Printable):
    """What a gate made of one defect."""

    defect: str
    refused: bool
    reason: str
    """The finding that refused it, or else what went wrong."""


@dataclass(frozen=True, kw_only=True)
class Proof(Printable):
    gate: str
    kind: str
    status: ProofStatus
    """`proved` if it refused every defect, and `unproven` if it has none."""
    reason: str
    defects: list[Trial]
    duration_ms: int
    where: dict[str, Any]

    @classmethod
    def of(cls, checked: Event) -> "Proof":
        facts, content = checked.facts, checked.content
        return cls(
            gate=facts["gate"],
            kind=facts["gate_kind"],
            status=facts["proof"],
            reason=content.get("reason", ""),
            defects=[Trial(*trial) for trial in content.get("trials", ())],
            duration_ms=facts["duration_ms"],
            where=facts["where"],
        )


@dataclass(frozen=True, kw_only=True)
class ProofReport(Printable):
    run: str
    status: Status
    """`done` unless a proof failed, and then `unverified`."""
    reason: str
    gates: list[Proof]
    not_covered: list[str]
