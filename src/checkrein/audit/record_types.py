"""The types of what the audit methods return as JSON. At run time each is a plain dict."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from checkrein.core.events import FiredRule, TokenCounts
from checkrein.core.ladder import Rung
from checkrein.core.results import CallSummary, TaskSummary
from checkrein.core.status import Status, WaitInfo


class LogEntry(TypedDict):
    """A line of a team's log."""

    at: str
    stage: str
    text: str
    tone: str | None
    """The status or the level that gives it its colour."""


class MemberRun(TypedDict):
    """The run of a team's chair or role. One that cannot be read has only its id and the status `damaged`."""

    run: str
    status: str
    cost_usd: NotRequired[str | None]
    tokens: NotRequired[TokenCounts]
    role: NotRequired[str | None]
    task: NotRequired[str | None]
    model: NotRequired[str | None]


class PersonAnswer(TypedDict):
    """A person's approval or rejection of a decision."""

    actor: str
    identity: str
    answer: str
    reason: str | None
    at: str


class SessionCall(TypedDict):
    """One call of a coding agent, and what the guard said to it."""

    number: int
    at: str
    tool: str
    what: str
    """The command, the paths, or else the arguments as JSON."""
    outcome: str
    """`allowed`, `approved`, `prompted` at the host, `held` for an approval, or `blocked`."""
    rules: list[str]
    reason: str
    approval: str | None
    """What to pass to `approve` or `reject`."""


class SessionAccount(TypedDict):
    """What a coding agent did in one session."""

    host: str
    folder: str
    calls: list[SessionCall]
    files: dict[str, str] | None
    """For each path, `added`, `changed` or `deleted`, up to the last snapshot. None where there are no snapshots."""
    no_snapshot: str | None
    """Why a snapshot could not be taken."""
    gates: dict[str, str]
    """Each gate's last status."""


class AuditRecord(TypedDict):
    """A run's result, who and what decided it, and its events. Some keys are there only for one kind of flow."""

    run: str
    name: str
    status: Status
    reason: str
    cause: str | None
    output: Any
    approvals: list[str]
    waits: list[WaitInfo]
    cost_usd: str | None
    tokens: TokenCounts
    actor: str
    tenant: str | None
    started: str
    repeat: bool
    flow: str
    """The kind of flow."""
    identity: str
    """`authenticated` or `asserted`."""
    issuer: NotRequired[str]
    """The identity provider that authenticated the actor, where one did."""
    config_digest: str
    ended: str | None
    request: Any
    pruned: bool
    verified: bool
    """Whether its signatures hold. If not, `problem` says why."""
    problem: str | None
    events: list[dict[str, Any]]
    """Each event's receipt, with its `content` and the `salt` of that content's digest."""

    # A decision
    recommended: NotRequired[Rung | None]
    decision: NotRequired[Rung | None]
    overridden: NotRequired[bool]
    rules: NotRequired[list[str]]
    effect: NotRequired[Any]
    amends: NotRequired[str | None]
    answer: NotRequired[Any]
    edited_request: NotRequired[Any]
    fired: NotRequired[list[FiredRule]]
    decided_by: NotRequired[str | None]
    people: NotRequired[list[PersonAnswer]]

    # A capability
    grant: NotRequired[str | None]
    expires: NotRequired[str | None]

    # An agent or a team
    answer_verified: NotRequired[bool]
    """Whether gates ran on the answer, and passed."""
    steps: NotRequired[int]
    history: NotRequired[list[CallSummary]]
    parent: NotRequired[str | None]

    # A team
    complexity: NotRequired[str | None]
    minutes: NotRequired[str | None]
    tasks: NotRequired[list[TaskSummary]]
    branch: NotRequired[str | None]
    description: NotRequired[str | None]
    log: NotRequired[list[LogEntry]]
    children: NotRequired[list[MemberRun]]

    # A coding agent's session
    account: NotRequired[SessionAccount]


class Checkpoint(TypedDict):
    """A signed statement of what the journal held at one time."""

    checkpoint: int
    """The version of this format."""
    at: str
    runs: int
    heads: dict[str, list[Any]]
    """For each run, the number and the hash of its last record."""
    key: str
    signature: str


class VerificationFinding(TypedDict):
    """Something that does not verify. It has no `run` where the checkpoint is at fault."""

    run: str | None
    message: str


class ScriptCall(TypedDict):
    """A tool call in a line for the scripted model."""

    tool: str
    args: Any


_Speaker = TypedDict("_Speaker", {"for": str}, total=False)


class ScriptLine(_Speaker, total=False):
    """One reply of the scripted model. Its key `for` names the speaker, unless that is the run's own flow."""

    model: str
    text: str
    calls: list[ScriptCall]
    stop: str
    fault: Literal["unavailable", "denied", "failed"]
    tokens: dict[str, int]
