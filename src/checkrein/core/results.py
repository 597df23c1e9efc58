"""The results that the harness's methods return. Each is worked out from a run's events alone."""

from dataclasses import dataclass, field, fields
from typing import Any

from typing_extensions import TypedDict

from checkrein.core.events import FiredRule, QuotaTotal
from checkrein.core.ladder import Rung
from checkrein.core.money import Tokens
from checkrein.core.status import Status, WaitInfo


class Printable:
    """The base of dataclasses that can be written as JSON."""

    __slots__ = ()

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {one.name: _json(getattr(self, one.name)) for one in fields(self)}  # type: ignore[arg-type]


def _json(value: Any) -> Any:
    if isinstance(value, Printable):
        return value.to_json()
    if isinstance(value, Tokens):
        return value._asdict()
    return [_json(item) for item in value] if isinstance(value, list) else value


class CallSummary(TypedDict):
    """A tool call that an agent proposed, and what became of it."""

    tool: str
    args: Any
    status: str


class TaskSummary(TypedDict):
    """A task of a team's plan, and how far it came."""

    number: int
    id: str
    title: str
    role: str
    status: str
    """`not_started`, `unfinished`, or the status of its last run."""
    model: str | None
    runs: list[str]
    cost_usd: str | None


@dataclass(frozen=True, kw_only=True)
class Result(Printable):
    """A run's current status, output and cost."""

    run: str
    """Its id."""
    name: str
    """The flow's name."""
    status: Status
    """The run's status, which also decides a command's exit code."""
    reason: str
    """Why it has that status, in words for a person."""
    cause: str | None = None
    """For some outcomes, the reason in one word: why a grant was refused, say."""
    output: Any
    """The model's answer. Each subclass says when it is set."""
    approvals: list[str]
    """The ids of the run's pending approvals."""
    waits: list[WaitInfo] = field(default_factory=list)
    """The `id`, `run`, `tool`, `event` and `until` of each event or time that it, or a run below it, waits for."""
    cost_usd: str | None
    """None where a model of unknown price was called."""
    tokens: Tokens
    """`input`, `output`, `cache_read` and `cache_write`, with no overlap."""
    actor: str
    """Who started it."""
    tenant: str | None
    started: str
    """The UTC time."""
    repeat: bool = False
    """Whether this is the recorded result of an earlier request with the same id."""


@dataclass(frozen=True, kw_only=True)
class Decision(Result):
    """The result of `decide`. Its `output` is the model's answer, where that was valid."""

    recommended: Rung | None
    """The level that the model recommended, or None if it gave no valid answer."""
    decision: Rung | None
    """None where the switch or a limit stopped the run before a ruling."""
    overridden: bool
    """Whether the decision differs from the recommendation."""
    rules: list[str]
    """The ids of the rules that fired."""
    effect: Any
    """What `act` returned."""
    amends: str | None
    """The earlier run that asked for more information, if this request answers it."""


@dataclass(frozen=True, kw_only=True)
class Suggestion(Result):
    """The result of `suggest` and `accept`. Its `output` is what was suggested or accepted, if it was fit to show."""

    grant: str | None = None
    """Only `suggest` returns it. It is not stored."""
    expires: str | None = None
    """When the grant expires or, once the suggestion is accepted, the deadline for an undo."""


@dataclass(frozen=True, kw_only=True)
class AgentResult(Result):
    """The result of an agent's run. Its `output` is the final answer, and is there only when the run is `done`."""

    verified: bool
    """Whether the harness ran gates on the answer, and they passed. If not, the answer is unchecked."""
    steps: int
    history: list[CallSummary]
    """Each call that was ruled on: `tool`, `args` and `status`."""
    parent: str | None


@dataclass(frozen=True, kw_only=True)
class TeamResult(AgentResult):
    """The result of a team's run. Its `output` has the `branch` and the `commit`. Calls are in its tasks' runs."""

    complexity: str | None
    minutes: str | None
    """The council's opinions as Markdown, if it was asked."""
    tasks: list[TaskSummary]
    branch: str | None
    """Where the finished tasks are. Unless the run is `done`, its name ends in `-unverified`."""
    description: str | None = None
    """Markdown for a pull request, once there is a branch."""


@dataclass(frozen=True, kw_only=True)
class Availability(Printable):
    """Whether a flow can be used. It is true where a call now would reach the model."""

    available: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return self.available


def format_total(one: QuotaTotal) -> str:
    return f"{one['quota']}: this adds {one['amount']}, which makes {one['total']} of {one['limit']} in {one['window']}"


@dataclass(frozen=True, kw_only=True)
class Approval(Printable):
    """A proposal that waits for a person's answer."""

    id: str
    run: str
    name: str
    tool: str
    args: Any
    rules: list[str]
    reason: str
    recommended: Rung | None
    needs: list[str]
    """The groups of which a member must still approve."""
    confirm: bool = False
    """Whether the requester has yet to confirm it."""
    unknown_outcome: bool
    requester: str
    tenant: str | None
    opened: str
    expires: str | None
    preview: dict[str, Any]
    """What the call would touch, such as the `url` and the `element` of a click, or the `text` of a tool's preview."""
    screenshot: str | None
    """A PNG in base64."""
    lookups: dict[str, Any] = field(default_factory=dict)
    """The value of each look-up that the rules read. It and `quotas` are empty for a requester who only confirms."""
    quotas: list[QuotaTotal] = field(default_factory=list)
    """Each quota that counts this call, with its `total` and `limit`. The approval is valid up to that total."""


@dataclass(frozen=True, kw_only=True)
class ApprovalDetail(Approval):
    """An approval, with all that a person needs in order to answer it."""

    version: int
    """Pass it to `approve`, which then refuses if someone has edited the `args` since."""
    schema: dict[str, Any] | None
    """The JSON Schema of an edit, or None where there can be none."""
    fixed: list[str]
    """The fields that an edit must leave as they are."""
    fired: list[FiredRule]
    """The `id`, `rung`, `reason` and `error` of each rule that fired."""
    answer: Any
    """For a decision, what the model answered."""
    goal: str | None
    approved_by: list[str]
    """Who has approved it so far."""
    edited_by: str | None
    can_stand: bool = False
    """Whether it can be approved with `always`."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By today's rules, why the actor who asked may not `approve`, `edit` or `reject` it."""
