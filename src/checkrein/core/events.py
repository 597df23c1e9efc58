"""A run is its events, and each kind of event is a class. Facts are signed and kept; content can be pruned."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from typing_extensions import TypedDict

from checkrein.core.actors import Actor
from checkrein.core.attachments import StoredAttachment
from checkrein.core.fields import Record, content, fact, person
from checkrein.core.ladder import Rung
from checkrein.core.money import TokenCounts as TokenCounts
from checkrein.core.status import Status, WaitInfo

GateStatus = Literal["passed", "failed", "broken", "skipped"]
ProofStatus = Literal["proved", "unproven", "failed"]
KINDS: dict[str, type["Event"]] = {}
"""Each class by the name that is stored for it."""


class ChildUsage(TypedDict):
    """What a child run used, which counts against its parent's limits."""

    steps: int
    tool_calls: int
    counted_tokens: int
    tokens: TokenCounts
    cost_usd: str | None


class FiredRule(TypedDict):
    """A rule that fired. If it has an `error`, it could not be evaluated, which counts as firing."""

    id: str
    rung: Rung
    reason: str
    error: str | None


class Contact(TypedDict):
    """The connections that sandboxed commands asked for, to one host and port."""

    host: str
    allowed: bool
    count: int


class QuotaTotal(TypedDict):
    """What a proposal would bring a quota to. The numbers are decimal text."""

    quota: str
    key: str
    """An opaque id for this combination of the quota, the tenant and the value of `per`."""
    amount: str
    total: str
    """The total, including this proposal's amount."""
    limit: str
    window: str


class Reservation(TypedDict):
    """An amount that counts against a quota from the time `at`."""

    key: str
    amount: str
    at: str


class QuotaChange(Record):
    """The part of an event that takes from quotas, or gives back to them."""

    reserved: Sequence[Reservation] = fact(default=())
    released: Sequence[Reservation] = fact(default=())


class Observed(Record):
    """The part of a ruling that came from outside its run. With it, the ruling can be made again anywhere."""

    now: str | None = fact(default=None)
    quotas: Sequence[QuotaTotal] = fact(default=())
    live_rules: Sequence[str] = fact(default=())
    """The rules and quotas that fired, and that read any of this."""
    lookups: Mapping[str, Any] = content(default={})
    failed_lookups: Mapping[str, str] = content(default={})
    failed_quotas: Mapping[str, str] = content(default={})
    """Why each had no amount or no key."""
    full_reason: str = content(default="")
    """The ruling's reason with all that it quotes, where that is more than a model may be told."""

    @staticmethod
    def within(record: Record) -> "Observed":
        return Observed(**{name: getattr(record.view(Observed), name) for name in Observed._fields})


class Environment(TypedDict):
    """Where a gate ran."""

    system: str
    ci: bool
    commit: str | None


class _Position:
    """Where an event stands in its run. It is set when the event is recorded."""

    kind = ""
    at = ""
    seq = 0


class Event(Record, _Position):
    """One entry in a run's journal."""

    scrubbed: bool = fact(default=False)
    """Whether a secret was removed from it. What the scrub changed is never executed."""
    attachments: Sequence[StoredAttachment] = content(default=())
    """The files that go to the model with it. `State.attachments` reads them."""
    changes: Sequence[Sequence[Any]] = fact(default=(), init=False)
    """The rows that its commit wrote, where no event's own fields describe them. See `journal/derived.py`."""

    def __init_subclass__(cls, kind: str = "") -> None:
        super().__init_subclass__()
        if kind:
            cls.kind, KINDS[kind] = kind, cls

    @staticmethod
    def stored(kind: str, at: str, facts: dict[str, Any], content: dict[str, Any], seq: int) -> "Event":
        """An event as the journal holds it. A damaged one may be of no known kind."""
        event = object.__new__(KINDS.get(kind, Event))
        event.kind, event.at, event.facts, event.content, event.seq = kind, at, facts, content, seq
        return event

    def copy(self) -> Self:
        return Event.stored(self.kind, self.at, dict(self.facts), dict(self.content), self.seq).view(type(self))


# The life of a run


class Started(Event, kind="started"):
    """Who asked which flow for what. A flow that stores more declares that in a subclass."""

    name: str = fact(init=False)
    flow: str = fact(init=False)
    """The kind of flow."""
    by: Actor = person(init=False)
    config: str = fact(init=False)
    """The digest of the configuration."""
    queued: bool = fact(default=False)
    keep_until: str | None = fact(default=None)
    """Set where content is kept only while it is needed."""
    untrusted: bool = fact(default=False)
    chat: bool = fact(default=False)
    """Whether it is a conversation, or does part of one's work. Its actor then answers only confirmations."""
    replaces: str | None = fact(default=None)
    amends: str | None = fact(default=None)
    parent: str | None = fact(default=None)
    lineage: Sequence[Sequence[str]] = fact(default=())
    """The id and the name of each run above this one, from the top down."""
    lease: str = fact(default="", key="shift")
    role: str = fact(default="")
    """With `task`, the part of the top run's work that this child does. Spend is booked by them."""
    task: str = fact(default="")
    turn: int = fact(default=0)
    """Its place among the administrative runs of its name, where their order matters."""
    baseline: str | None = fact(default=None, init=False)
    """Names the journal's baseline. Runs of the first format have none."""
    salted: str | None = fact(default=None, init=False)
    """Names the salt with which the journal blinds request keys. Runs of the first format have none."""
    goal: str = content(default="", always=True)
    input: Any = content(default=None, always=True)


class Resumed(Event, kind="resumed"):
    """A process took the run up, or left it for a worker."""

    by: Actor | None = person(default=None)
    """The person who asked for that, unless an event of their own says so."""
    queued: bool = fact(default=False)
    lease: str | None = fact(default=None, key="shift")
    """When the worker was given the run."""
    home: str | None = fact(default=None)
    """The machine that holds its browser or its files."""


class Stopped(Event, kind="stopped"):
    """The run ended, or has to wait."""

    status: Status = fact()
    by: Actor | None = person(default=None)
    """Who cancelled it."""
    keep_until: str | None = fact(default=None)
    cause: str | None = fact(default=None)
    waits_for: Sequence[str] = fact(default=())
    waits_below: Sequence[WaitInfo] = fact(default=())
    reason: str = content(pruned="")
    output: Any = content(default=None, always=True)


class Changed(Event, kind="changed"):
    """Carries the `changes` of a commit that has no other event."""


class Halted(Event, kind="halted"):
    """A conversation's actor asked for the reply that was being written to stop."""

    by: Actor = person()


class Pruned(Event, kind="pruned"):
    """The content of all earlier events was erased."""

    by: Actor | None = person(default=None)


# Model calls


class Asked(Event, kind="asked"):
    """A model call is about to be sent, with its worst case reserved."""

    call: int = fact()
    step: str = fact()
    model: str = fact()
    deadline: str = fact()
    speaker: str = fact(default="")
    reserved_tokens: int = fact(default=0)
    reserved_usd: str | None = fact()
    max_output_tokens: int = fact(default=0)
    extra_tokens: int = fact(default=0)
    """How far an output limit that was not set lies above the least one."""
    extra_usd: str | None = fact(default=None)
    """The part of the reservation that is for those tokens."""
    prompt: dict[str, Any] | None = content(default=None)
    """What is sent, as `PromptLog` reads it."""


class ModelResult(Record):
    """What came of a model call. It has a `value` or `calls` only if its outcome is `ok`."""

    outcome: str = fact()
    scrubbed: bool = fact(default=False)
    broke: Sequence[str] = fact(default=())
    """The clauses of the contract that the answer did not meet."""
    retry_after_ms: int | None = fact(default=None)
    cause: str | None = fact(default=None)
    """Why the provider refused, if for the `context` window, the `output_limit` or the account's `quota`."""
    prompt_bytes: int = fact(default=0)
    """Of a prompt that was too long."""
    calls: Sequence[Sequence[str]] = content(default=())
    """The id, the tool and the unparsed arguments of each."""
    value: Any = content(default=None, always=True)
    text: str | None = content(default=None)
    thinking: str = content(default="")
    """What the model wrote in thinking tags before its answer."""
    problem: str = content(default="", always=True)
    opaque: Any = content(default=None)

    @property
    def has_value(self) -> bool:
        return "value" in self.content


class Answered(ModelResult, Event, kind="answered"):
    """The outcome and the cost of a model call."""

    call: int = fact()
    actor: str = fact()
    basis: str = fact()
    model: str = fact()
    use: str | None = fact()
    outcome: str = fact()
    duration_ms: int | None = fact()
    tokens: TokenCounts | None = fact()
    cost_usd: str | None = fact()


class Told(Event, kind="told"):
    """The harness or a person said something to the model."""

    about: str = fact()
    by: Actor | None = person(default=None)
    text: str = content(pruned="")


class Folded(Event, kind="folded"):
    """Old results were replaced by marks, and old turns left out, to make room in the context window."""

    results: int = fact()
    turns: int = fact()


# Rulings and approvals


class Ruled(Observed, Event, kind="ruled"):
    """The policy's ruling on a proposal."""

    proposal: str = fact()
    tool: str = fact()
    recommended: Rung | None = fact(default=None, always=True)
    """The model's own rung, where it was asked for one."""
    rung: Rung = fact()
    start: Rung = fact()
    rules: Sequence[str] = fact()
    allowed: Sequence[str] = fact(default=())
    unevaluated: Sequence[str] = fact(default=())
    approvers: Sequence[str] = fact(default=())
    """Whom the rules, and a tool's `confirm`, ask for."""
    sent_back: bool = fact(default=False)
    """Whether a rule sent the call back to the model, though its rung is `human_review`."""
    config: str | None = fact(default=None)
    """The digest of the configuration, if that has changed since the run began."""
    fired: Sequence[FiredRule] = content(default=())


class Held(Event, kind="held"):
    """An approval was opened."""

    approval: str = fact()
    proposal: str = fact()
    tool: str = fact()
    about: Literal["proposal", "unknown_outcome"] = fact()
    needs: Sequence[str] = fact()
    expires: str | None = fact()
    again: Sequence[str] = fact(default=())
    """Those whose earlier yes no longer counts, because a fresh ruling found more than they were shown."""
    args: Any = content()
    reason: str = content(pruned="")
    image: str | None = content(default=None)
    preview: Mapping[str, Any] = content(default={}, always=True)
    described: Mapping[str, Any] = content(default={})
    """What the host's own `preview` function made of the arguments."""


class Approved(QuotaChange, Event, kind="approved"):
    """A person said yes. The approval stays open while it `needs` other groups."""

    approval: str = fact()
    by: Actor = person()
    edited: bool = fact()
    happened: bool = fact()
    needs: Sequence[str] = fact()
    reason: str = content(default="")
    edit: Mapping[str, Any] = content(default={})


class Rejected(Event, kind="rejected"):
    """A person said no."""

    approval: str = fact()
    by: Actor = person()
    reason: str = content(default="")
    revise: bool = fact(default=False)
    """Whether the proposal goes back to its author with the reason, so that the run goes on."""


class Expired(Event, kind="expired"):
    """Nobody answered an approval in time."""

    approval: str = fact()


class Carried(Event, kind="carried"):
    """An approval that could not be used went to the same call, proposed again."""

    proposal: str = fact()
    source: str = fact(key="from")


class Granted(Event, kind="granted"):
    """A suggestion was put before a person."""

    proposal: str = fact()
    expires: str = fact()
    subject_key: str = content(pruned="")


class Accepted(Event, kind="accepted"):
    """The person used the grant."""

    proposal: str = fact()
    by: Actor = person()
    edited: bool = fact()
    voids: Sequence[str] = fact(default=())
    """The other runs whose grants on the same subject were open."""
    edit: Mapping[str, Any] = content(default={})


class Declined(Event, kind="declined"):
    """Someone tried to use a grant that was not for them, or not for that subject."""

    by: Actor = person()
    cause: str | None = fact()


class Undoing(Event, kind="undoing"):
    """A person asked for the run's effects to be reversed."""

    by: Actor = person()
    after: int = fact()
    """The number of the event with which the run had ended."""


# Effects


class Intended(QuotaChange, Event, kind="intended"):
    """An effect is about to run."""

    proposal: str = fact()
    tool: str = fact()
    repeatable: bool = fact()


class NotStarted(QuotaChange, Event, kind="not_started"):
    """The caller was cancelled while an intent was being committed, so its effect certainly never began."""

    proposal: str = fact()
    tool: str = fact()


class Suspended(NotStarted, kind="suspended"):
    """A call stopped short of its effect, which is a request that waits for a person. It is made again afterwards."""

    request: str = fact()
    """The proposal that waits."""
    toolset: str = fact()
    place: Any = content(default=None, always=True)


class ResultSource(Record):
    """Where the result of a call came from."""

    untrusted: bool = fact(default=False)
    """Whether strangers may have written what it brought."""
    toolset: str | None = fact(default=None, key="station")


class EffectResult(ResultSource):
    """How a call ended. An effect returns one to say more than its value."""

    outcome: str = fact()
    scrubbed: bool = fact(default=False)
    page: bool = fact(default=False)
    """Whether it makes the earlier results that are so marked stale, as a new web page does."""
    keep_end: bool = fact(default=False)
    """Whether its end says as much as its start, as in a command's output, so that a cut takes the middle."""
    altered: bool = fact(default=False)
    """Whether part of its value had to be respelt as JSON. Such a value is shown, and never executed."""
    not_performed: bool = fact(default=False)
    """Whether an eval only recorded the effect, and made up its value."""
    child: str | None = fact(default=None)
    used: ChildUsage | None = fact(default=None)
    value: Any = content(default=None, always=True)
    problem: str = content(default="", always=True)
    image: str | None = content(default=None)
    """A PNG in base64, for the model."""
    attachments: Sequence[StoredAttachment] = content(default=())
    place: Any = content(default=None, always=True)
    """All that a later process needs to go on from where the toolset now stands."""
    obstacle: Mapping[str, Any] | None = content(default=None)
    """The `what`, `args` and `reason` of something that a person must do first, or with `fatal`, why nobody can."""
    wrote: Mapping[str, str] = content(default={})
    """The digest of each file that it wrote."""

    @property
    def has_value(self) -> bool:
        return "value" in self.content

    @property
    def has_place(self) -> bool:
        return "place" in self.content


class Acted(EffectResult, QuotaChange, Event, kind="acted"):
    """The result of an effect."""

    proposal: str = fact()
    tool: str = fact()
    actor: str = fact()
    basis: str = fact()
    """On whose authority it ran."""
    approval: str | None = fact(default=None)
    outcome: str = fact()
    duration_ms: int | None = fact()
    waited: int | None = fact(default=None)
    """The number of the event that ended its wait."""


class Returned(EffectResult, QuotaChange, Event, kind="returned"):
    """A call went back to whoever proposed it, and the harness did not run it."""

    proposal: str = fact()
    tool: str | None = fact(default=None)
    outcome: str = fact()
    approval: str | None = fact(default=None)
    unused: bool = fact(default=False)
    """Whether its approval still holds for the same call, proposed again."""


class Parked(Event, kind="parked"):
    """An effect ran, and its result comes with an outside event or a time."""

    proposal: str = fact()
    tool: str = fact()
    wait: str = fact()
    event: str | None = fact()
    until: str | None = fact()


class Signalled(Event, kind="signalled"):
    """An outside event came."""

    event: str = fact()
    by: Actor = person()
    delivery: str | None = fact(default=None)
    """The sender's idempotency key, blinded."""
    data: Any = content(default=None)


class Elapsed(Event, kind="elapsed"):
    """A wait's time was up."""

    proposal: str = fact()
    tool: str = fact()
    event: str | None = fact()


class Connected(Event, kind="connected"):
    """MCP servers listed their tools."""

    servers: Sequence[str] = fact()
    approval: str | None = fact(default=None)
    listings: Mapping[str, list[dict[str, Any]]] = content(pruned={}, key="servers")
    pinned: Mapping[str, dict[str, Any]] = content(default={}, key="tools")
    """One server's tools as they were first seen, or as a person has accepted them since."""


class SignedIn(Event, kind="signed_in"):
    """Code or a person tried to get the browser past a login page."""

    origin: str = fact()
    method: Literal["form", "handler", "person"] = fact(key="by")
    attempt: int | None = fact(default=None)
    outcome: Literal["ok", "failed"] = fact()


class Contacted(Event, kind="contacted"):
    """A sandboxed command asked the proxy for hosts."""

    allowed: int = fact()
    refused: int = fact()
    hosts: Sequence[Contact] = content(pruned=())

    @classmethod
    def of(cls, hosts: Sequence[Contact]) -> Self:
        allowed = sum(one["count"] for one in hosts if one["allowed"])
        return cls(allowed=allowed, refused=sum(one["count"] for one in hosts) - allowed, hosts=list(hosts))


class Checked(Event, kind="checked"):
    """A gate's result or, with `proof`, whether it refused its defects."""

    gate: str = fact()
    gate_kind: str = fact()
    status: GateStatus = fact()
    blocking: bool = fact()
    finding_count: int = fact(key="findings")
    approval: str | None = fact()
    cached: bool = fact()
    inputs: str | None = fact()
    """The key under which the result can be used again."""
    proving: bool = fact()
    duration_ms: int = fact()
    where: Environment = fact()
    proof: ProofStatus | None = fact(default=None)
    defects: int | None = fact(default=None)
    refused: int | None = fact(default=None)
    findings: Sequence[Sequence[Any]] = content(default=())
    note: str = content(default="")
    samples: Mapping[str, Any] = content(default={})
    screenshots: Sequence[str] = content(default=())
    reason: str = content(default="", always=True)
    trials: Sequence[Sequence[Any]] = content(default=(), always=True)


# Administration


class Switched(Event, kind="switched"):
    """A flow, a tool, a model or everything was switched off or on."""

    target: str = fact()
    to: Literal["off", "on"] = fact()
    by: Actor = person()
    reason: str = content(default="")


class Issued(Event, kind="issued"):
    """A token was made, or a sign-in link for one."""

    token: str = fact()
    role: str | None = fact(default=None)
    for_tenant: str | None = fact(default=None, always=True)
    link: bool = fact(default=False)
    by: Actor = person()


class Revoked(Event, kind="revoked"):
    """A token was ended, with its sessions."""

    token: str = fact()
    by: Actor = person()


class Forfeited(Event, kind="forfeited"):
    """A damaged or removed run could take no receipt for a call, so its worst case counts as spent."""

    of_run: str = fact()
    call: int = fact()
    cost_usd: str = fact()


class Rebuilt(Event, kind="rebuilt"):
    """The tables were brought back in line with the events."""

    by: Actor = person()
    rows: Mapping[str, int] = fact()
    """How many differed, by table."""


class Rotated(Event, kind="rotated"):
    """A new key signs from here on."""

    old_key: str = fact()
    new_key: str = fact()
