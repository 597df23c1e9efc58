"""The shape of a manifest: what one flow sends, what it may do, who oversees it and how it is stopped."""

from typing import Any, Literal

from pydantic import Field

from checkrein.core.documented import Documented
from checkrein.core.ladder import Rung


class Part(Documented):
    """The base class of the parts of a manifest."""


class ModelUse(Part):
    """A model that the flow can call, and where its calls go."""

    name: str
    """Its name in the configuration."""
    provider: str
    """`local` and `scripted` run on the application's own machine."""
    model: str
    host: str | None
    """Where requests go. Null for `local` and `scripted`, and where the provider's library picks the address."""
    max_output_tokens: int
    """The most that any call allows."""
    retries: int
    timeout: str
    price: dict[str, str] | None
    """USD for a million tokens, where the configuration sets the price that budgets count."""
    attachments: list[Literal["images", "pdfs"]] | None = Field(None, exclude_if=lambda value: not value)
    """The files that it can be sent with a goal, a request, a message or a result. Absent where it takes none."""
    settings: dict[str, Any] | None = Field(None, exclude_if=lambda value: not value)
    """Its model settings, where some are given."""
    headers: list[str] | None = Field(None, exclude_if=lambda value: not value)
    """The names of the HTTP headers that are added, and never their values."""


class DataManifest(Part):
    """Which fields of the input reach a model."""

    everything_sent: bool
    sent: list[str]
    """Dotted paths. Each is sent with all that it holds."""
    withheld: list[str]
    """The contract's other fields."""
    unnamed_fields_sent: bool
    """Whether what is sent may hold fields that the contract does not name."""


class ContractManifest(Part):
    """A contract, as a JSON Schema."""

    json_schema: dict[str, Any]
    checked_in_code: bool
    """Whether it is a pydantic model, whose validators may refuse more than the schema shows."""


class ConditionManifest(Part):
    """An allow entry: its id and its condition."""

    id: str
    when: str
    """In CEL."""


class RuleUse(ConditionManifest):
    """A rule that applies to the flow."""

    applies_to: list[str]
    """The names of actions."""
    then: Rung
    reason: str
    approvers: list[str]


class Refusals(Part):
    """The contracts and rules that can refuse an input or an answer."""

    input: ContractManifest
    answer: ContractManifest
    rules: list[RuleUse]


class FunctionManifest(Part):
    """A function of the project's that the flow can run."""

    name: str
    repeatable: bool
    """Whether it runs again by itself when its outcome is unknown."""


class Action(Part):
    """Something that the flow can do, and whether it needs a person."""

    name: str
    floor: Rung
    """The level before any rule fires. For a server's tools, the lowest that any of them can have."""
    allow: list[ConditionManifest]
    """Where one matches, a proposal starts at `auto_approve`."""
    runs: FunctionManifest | None
    undo: FunctionManifest | None
    goes_ahead_without_a_person: bool
    """Whether it can start at `auto_approve` with nobody to accept it."""
    rejected_without_a_person: bool
    """Whether the floor, a rule or the model's recommendation can reject it."""


class LookupUse(Part):
    """Live state that rules read. No model is sent it."""

    name: str
    get: str
    """The application's function."""
    read_for: list[str]
    """The actions whose rules read it."""
    json_schema: dict[str, Any]
    timeout: str


class QuotaUse(Part):
    """A limit on a total across runs, within each tenant."""

    id: str
    applies_to: list[str]
    amount: str
    per: str | None
    limit: str
    window: str
    then: Rung
    reason: str
    approvers: list[str]


class InvariantManifest(Part):
    """A statement about the rules that the project declares. The manifest does not prove it."""

    id: str
    applies_to: list[str]
    when: str
    at_least: Rung
    approvers: list[str]


class Grant(Part):
    """What a suggestion is bound to, and how long it can be accepted and undone."""

    subject: str
    """The input field that it is bound to."""
    lasts: str
    undo_for: str | None
    """Null where there is no undo."""


class Authority(Part):
    """All that the flow may do."""

    actions: list[Action]
    grant: Grant | None
    """Set where the person who asked must accept each suggestion."""
    once_per: str | None
    """The input field by which a repeated request is recognised."""


class OversightManifest(Part):
    """Who approves for the flow, and who may send it events."""

    approvers: list[str]
    """Groups of which one member each must approve whatever is held. A rule may add more."""
    members: dict[str, int]
    """How many people the configuration puts in each group. The application can name more."""
    provider_groups: dict[str, list[str]] = Field(default={}, exclude_if=lambda groups: not groups)
    """For a group, the identity provider's groups whose members also belong to it. Absent where there are none."""
    approval_for: str
    """How long an approval stays open, or `never` for no expiry."""
    senders: list[str] | None
    """Groups that may send a run events over HTTP, besides its requester and approvers. An event's data is untrusted.
    Null where a run cannot wait for one."""


class LimitsManifest(Part):
    """The limits of the flow and of the whole project."""

    flow: dict[str, str | None]
    """The flow's `limits`. Null is no limit."""
    project: dict[str, str | None]
    """The `budget` that all flows share. Null is no limit."""


class RecordsManifest(Part):
    """What the journal keeps of a run, and for how long."""

    content_kept: Literal["for_grant_and_undo", "until_pruned"]
    """Signed receipts, which hold no content, are always kept."""
    retention: str
    """The age at which `audit prune` drops a finished run's content, or `never`."""


class OffSwitch(Part):
    """How the flow is switched off."""

    command: str
    enabled_by: str | None
    """An environment variable. The flow is off while that is empty."""


class Promised(Part):
    """The promises that the configuration makes about the flow."""

    decides: Literal["nothing"] | None
    never_sends: list[str]


class ToolUse(Part):
    """A tool that an agent can call, with its options."""

    name: str
    source: str
    """As the configuration names it."""
    floor: Rung
    read_only: bool
    untrusted: bool
    """Whether strangers can write its results."""
    idempotent: bool
    undo: str | None
    timeout: str | None
    """Null for a child agent, which keeps to the run's time."""


class Table(Part):
    """A `[tools]` entry that sets options for a server's tools."""

    on: str
    """Its key in `[tools]`."""
    sets: dict[str, Any]


class ServerManifest(Part):
    """An MCP server. Its results are untrusted unless a table says otherwise."""

    name: str
    program: str | None
    """Without its folder and its arguments."""
    host: str | None
    tools: list[str]
    """Names or globs. `*` is whatever the server lists."""
    trust_hints: bool
    """Whether the server is believed when it calls a tool read-only or idempotent."""
    tables: list[Table]
    """Those that can apply to its tools. A later glob overrides an earlier one, and an exact name both."""


class GateUse(Part):
    """A gate that checks the flow's work."""

    name: str
    kind: str
    blocking: bool
    counts_in: str | None
    """Where this variable is not set so, the gate only informs."""
    protects: list[str]
    """Files that the agent may not change without a person."""
    model: str | None
    """A judge's model, which is sent the goal, the calls with their results, the answer, the page and its files."""
    allows_new: list[str] = Field(default=[], exclude_if=lambda globs: not globs)
    """Protected files that the agent may add without a person, unless they steer a test runner."""


class SignIn(Part):
    """A sign-in that code makes. The model is shown no password, code or cookie."""

    origin: str
    secrets: list[str]
    """The names of those that its form is filled in with, and never their values."""
    one_time_code: bool
    """Whether its form takes one, made from a secret."""
    handler: str | None
    """The function that signs in, where there is no form."""
    attempts: int
    """Tries in a row before a person is asked."""


class BrowserManifest(Part):
    """Where an agent's browser can go."""

    origins: list[str]
    """All that it can reach."""
    logins: list[SignIn]
    folder: str | None
    """Where uploads come from and downloads go; of an absolute path, only the last part. Null allows neither."""
    screenshots: bool
    """Whether its model, or a child's, can be sent pictures of pages."""


class AgentManifest(Part):
    """The part of a manifest that only an agent has."""

    sends: list[Literal["goal", "input", "messages", "tool_results", "findings"]]
    untrusted_goal: bool
    tools: list[ToolUse]
    """Those that are known without asking a server."""
    servers: list[ServerManifest]
    browser: BrowserManifest | None
    children: list[str]
    """The agents that a goal can be handed down to, at any depth. Each has a manifest of its own."""
    answer: Literal["verified", "unchecked"]
    """`unchecked` where no gate has to pass before a run is done."""
    gates: list[GateUse]
    other_models: list[ModelUse]
    """Those of judges and children, with their fallbacks."""


class MemberManifest(Part):
    """A chair or a role. Each is an agent, in a worktree of its own."""

    name: str
    """As rules and the switch know it."""
    part: Literal["chair", "planner", "role"]
    instructions: str
    tools: list[ToolUse]
    servers: list[ServerManifest]
    browser: BrowserManifest | None
    writes: list[str]
    """Globs for the files that it may change."""
    commands: list[str]
    """The programs that its shell lines may name."""


class TeamManifest(Part):
    """The part of a manifest that only a team has."""

    repo: str
    """Of an absolute path, only the last part."""
    untrusted_goal: bool
    heavy_models: list[ModelUse]
    """The heavy model and its fallbacks. The light one is in `models`."""
    members: list[MemberManifest]
    plan_approval: Literal["always"]
    """No model changes or runs anything before it, and no allow entry lifts it."""
    gates: list[GateUse]
    """Those that close every task, and then the whole."""
    other_gates: list[GateUse]
    """Those that a plan can add to a task."""
    other_models: list[ModelUse]
    """Those of judges, with their fallbacks."""
    mend_attempts: int = Field(default=2, exclude_if=lambda attempts: attempts == 2)
    """How often a role is asked to mend a whole that fails its gates."""
    setup: str | None = Field(default=None, exclude_if=lambda line: line is None)
    """The shell line that prepares each worktree, in the sandbox."""
    carry: list[str] = Field(default=[], exclude_if=lambda globs: not globs)
    """Files that git ignores, and that are copied into each worktree, where members can read them."""


class SandboxManifest(Part):
    """The limits of the sandbox in which commands run."""

    isolated: bool
    """True for bubblewrap. False where commands run with all the access of Checkrein's user."""
    time: str
    """This and the other limits are for one command."""
    memory_mb: int
    processes: int
    output_mb: int
    reads: list[str]
    """Further folders that commands can read; of an absolute path, only the last part."""
    variables: list[str]
    """The names of those that the configuration sets for commands, and never their values."""
    hosts: list[str] = Field(default=[], exclude_if=lambda hosts: not hosts)
    """The only hosts that commands can reach, through a proxy that records each. Absent where there is no network."""


class PluginUse(Part):
    """A gate kind, toolset or rule function that an installed package adds. Its code runs outside the sandbox."""

    kind: str
    name: str
    package: str
    version: str


class IncludedManifest(Part):
    """Where rules come from, besides the configuration itself."""

    packs: list[str]
    files: list[str]
    """Their names, without their folders."""
    left_out: list[str]
    """The ids of the packs' rules that are not in force."""


class GuardManifest(Part):
    """What the guard does besides ruling on calls."""

    watch_only: bool
    protect: list[str]
    verify: list[str]
    snapshots_kept: str | None
    """For how long. Null where none is taken."""
    unruled_tools: list[str] = Field(default=[], exclude_if=lambda tools: not tools)
    """Tools that an integration lets a model use though no rule sees their calls, as they run at the provider."""


class ChatManifest(Part):
    """How an agent's conversations are shown, and when they end."""

    stream: bool
    """Whether text may be shown before it is whole. A contract or a blocking gate still holds the answer back."""
    idle_for: str


class Manifest(Part):
    """One flow of a Checkrein project. All but the purpose is computed from what is enforced."""

    format: Literal[1]
    name: str
    kind: str
    purpose: str
    models: list[ModelUse]
    """The first is asked first, and the rest are its fallbacks."""
    instructions: str
    data: DataManifest
    refusals: Refusals
    authority: Authority
    oversight: OversightManifest
    limits: LimitsManifest
    records: RecordsManifest
    off_switch: OffSwitch
    promises: Promised
    agent: AgentManifest | None = None
    """Only an agent has it."""
    team: TeamManifest | None = None
    """Only a team has it."""
    sandbox: SandboxManifest | None = None
    """Only a team has it, and an agent that has the workspace."""
    plugins: list[PluginUse] | None = None
    """Only a flow that uses some has it."""
    confirmations: list[str] | None = None
    """The actions that the requester must confirm each time. Only a flow that has some has it."""
    lookups: list[LookupUse] | None = None
    """Only a flow whose rules read some has it."""
    quotas: list[QuotaUse] | None = None
    """Only a flow that some count has it."""
    invariants: list[InvariantManifest] | None = None
    """Only a flow that some are about has it."""
    included: IncludedManifest | None = None
    """Only a project that sets `include` has it."""
    guard: GuardManifest | None = None
    """Only the guard has it."""
    chat: ChatManifest | None = None
    """Only an agent that sets `stream` or `idle_for` has it."""


def manifest_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Manifest.model_json_schema()}
