"""The fields that a guard's session stores beyond those that every run does."""

from collections.abc import Mapping, Sequence
from typing import Any

from checkrein.core.events import Started, Stopped, Told
from checkrein.core.fields import Record, content, fact


class Snapshot(Record):
    """The part of an event that names a snapshot of the working tree, or says why there is none."""

    tree: str | None = content(default=None)
    no_snapshot: str | None = content(default=None)


class SessionStarted(Started):
    """The start of a guard's session."""

    host: str = fact()
    protected: dict[str, Any] | None = content(default=None)
    """A snapshot of the protected files."""
    watch_only: bool = content(default=False, always=True)
    repository: str | None = content(default=None)
    """Where the agent works, if the policy is the user's own and guards many."""


class ApprovalStarted(Started):
    """The start of the run that holds one of a guard's approvals."""

    session: str | None = fact(default=None)
    """The run of the session that asked."""
    connection: str | None = fact(default=None, key="relay")
    """The MCP connection that asked about a changed tool."""
    scope: str | None = fact(default=None)
    """What a standing approval would cover. Without it, there can be none."""
    repeats: Sequence[str] = content(default=())
    """The run and the key of the attempt of unknown outcome that the call would repeat."""


class StandingGranted(Told):
    """A person made their yes a standing approval."""

    until: str = fact(default="")


class Prompted(Record):
    """The part of a returned call with which a person can later give it a standing approval."""

    scope: str | None = fact(default=None)


class GuardedCall(Record):
    """The part of a ruling that holds an outside agent's call."""

    call: dict[str, Any] = content(pruned={})
    tries: int = fact(default=0)
    """How often a framework has tried the call before."""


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
