"""The fields that a team adds to the events of its own run and of its members' runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import TypedDict

from checkrein.core.events import EffectResult, Started
from checkrein.core.fields import content, fact
from checkrein.core.status import Status


class _StartedInRepo(Started):
    """Where in a repository a run works, and the gates as they were when the demand came."""

    repo: str = content(pruned="")
    prefix: str = content(pruned="")
    """Where the team's folder lies in the repository."""
    base: str = content(pruned="")
    """The commit that the work starts from."""
    gates: Mapping[str, Any] = content(pruned={})
    verify: Sequence[str] = content(pruned=())


class TeamStarted(_StartedInRepo):
    """The first event of a team's run."""

    council: Sequence[str] = content(pruned=())


class MemberStarted(_StartedInRepo):
    """The first event of a chair's or a role's run."""

    model: str = fact(default="")
    worktree: str = content(pruned="")
    conflicts: Sequence[str] = content(default=())
    """The files whose merge conflict it is to resolve."""
    brief: str = content(default="")
    """What it is told after its instructions: its rules, and the repository's own notes for agents."""


class GateSummary(TypedDict):
    """How one gate came out on the whole."""

    gate: str
    status: str
    blocking: bool
    note: str


class ChangedFile(TypedDict):
    """A file of the delivery, with git's counts of its lines, which are `-` for a binary one."""

    path: str
    added: str
    removed: str


class StepResult(EffectResult):
    """How one of a team's steps ended: a member's run, a merge, the gates on a commit, or the delivery."""

    status: Status | None = fact(default=None)
    """Of the member's run."""
    model: str | None = fact(default=None)
    commit: str | None = fact(default=None, key="made")
    branch: str | None = fact(default=None)
    conflicts: Sequence[str] = content(default=(), always=True)
    gates: Sequence[GateSummary] = content(default=())
    menders: Sequence[str] = content(default=())
    """The roles to ask, in order, where the whole has failed."""
    diff: str = content(default="")
    """All that was delivered, since the demand's base."""
    files: Sequence[ChangedFile] = content(default=())
    not_covered: Sequence[str] = content(default=())
