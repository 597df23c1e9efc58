"""The fields that a guard's session stores beyond those that every run does."""

from collections.abc import Mapping, Sequence
from typing import Any

from checkrein.core.events import Started, Stopped, Told
from checkrein.core.fields import Record, content, fact


class SessionStarted(Started):
    """The start of a guard's session."""

    host: str = fact()
    protected: dict[str, Any] | None = content(default=None)
    """A snapshot of the protected files."""
    watch_only: bool = content(default=False, always=True)


class ApprovalStarted(Started):
    """The start of the run that holds one of a guard's approvals."""

    session: str | None = fact(default=None)
    """The run of the session that asked."""
    connection: str | None = fact(default=None, key="relay")
    """The MCP connection that asked about a changed tool."""


class GuardedCall(Record):
    """The part of a ruling that holds an outside agent's call."""

    call: dict[str, Any] = content(pruned={})


class StopReport(Record):
    """The part of an event that says how the host reported that its agent wants to stop."""

    heard: Mapping[str, str] = content(default={})
    """The hook event (`by`) and the agent's `turn`, from a host that reports one stop several times."""


class SessionStopped(StopReport, Stopped):
    """A session's status, from here until its next call."""


class SessionTold(StopReport, Told):
    """Findings that went back to the agent, or changes to protected files that a person approved."""

    waits_for: Sequence[str] | None = fact(default=None, always=True)
    approval: str | None = fact(default=None)
    wrote: Mapping[str, str | None] = content(default={})
    """The approved digest of each file, or None for one that is gone."""
