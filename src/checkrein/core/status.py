"""How a run stands, and why it goes no further."""

from typing import Any, Literal, NamedTuple, get_args

from typing_extensions import TypedDict

Status = Literal[
    "done",
    "suggested",
    "undone",
    "rejected",
    "unverified",
    "limit",
    "stuck",
    "refused",
    "expired",
    "off",
    "cancelled",
    "failed",
    "waiting",
    "needs_info",
    "running",
    "interrupted",
]
STATUSES: tuple[Status, ...] = get_args(Status)
RESUMABLE: frozenset[Status] = frozenset({"running", "waiting", "off", "limit"})
"""A run that was stopped by the switch or a limit can go on once that is lifted."""


class WaitInfo(TypedDict):
    """An outside event or a time that a run waits for."""

    id: str
    run: str
    tool: str
    event: str | None
    until: str | None


class Stop(NamedTuple):
    """Why a run goes no further, for now or for good."""

    status: Status
    reason: str
    output: Any = None
    keep_until: str | None = None
    """For a run that keeps content only while it is needed: when that need ends."""
    cause: str | None = None
    """The reason in one word, for programs."""
    waits_for: list[str] | None = None
    """Approvals of other runs, such as a child's."""
    waits_below: list[WaitInfo] | None = None
    """The events and times that the runs below it wait for."""
