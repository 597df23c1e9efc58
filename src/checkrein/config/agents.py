"""The settings of agents, their tools and MCP servers."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from checkrein.config.fields import Code, ContractSource, Count, Duration, Names, RungName, Text, listed
from checkrein.config.flows import FlowConfig, Limits, SignalConfig
from checkrein.config.section import Section


class AgentLimits(Limits):
    """An agent's limits: those of any flow, and how much work one run may do."""

    steps: Count = 12
    """The most model calls in a run."""
    tool_calls: Annotated[int, Field(strict=True, ge=0)] | None = None
    """The most tool calls that the model may propose, whether or not they run."""
    tokens: Count | None = None
    """The most tokens in a run: input, output, cache reads and cache writes together."""
    time: Duration | None = None
    """The longest that a run may work. Waiting for a person does not count."""
    verify_attempts: Count = 3
    """How many tries the model gets to pass the gates, before the run ends as `unverified`."""


class AgentConfig(SignalConfig, FlowConfig):
    """A flow in which a model calls tools until a goal is met."""

    tools: Annotated[list[Code], listed] = []
    """Functions, a toolset such as `browser` or `workspace`, `mcp:SERVER`, `SERVER.tool` or `agent:NAME`."""
    input: ContractSource | None = None
    """The contract of the facts that your application passes in. Rules can trust them, and the model sees `sends`."""
    sends: Names | None = None
    """The only fields of `input` sent to its model or a child agent's; by default all. Rules see every field."""
    id_field: str | None = None
    """The field that holds the input's id. A tenant's repeat of an id gets the first run's result."""
    answer: ContractSource | None = None
    """The final answer's contract. Without one it is text."""
    untrusted_goal: bool = False
    """Whether the goal may come from an attacker. Rules then see `run.untrusted` from the start."""
    verify: Names = []
    """The gates that must pass before the run is done."""
    result_chars: Annotated[int, Field(strict=True, ge=100)] = 4000
    """How many characters of a tool's result are sent at once. With the workspace, the default is up to 40,000."""
    stream: bool = False
    """Whether a conversation may show the model's text as it is written, before the whole answer is checked."""
    idle_for: Duration = timedelta(days=30)
    """A conversation ends when its actor has been silent for this long, unless a call waits for someone else."""
    limits: AgentLimits = Field(default_factory=AgentLimits)
    """Limits on spending and use. A run that reaches one stops with the status `limit`."""


class ToolConfig(Section):
    """The options of `@tool`. What is set here overrides the decorator."""

    read_only: bool = False
    """Whether the tool changes nothing. It then starts at `auto_approve`, is safe to repeat, and runs in parallel."""
    floor: RungName | None = None
    """The level of a call before any rule fires. By default `human_review`, or `auto_approve` with `read_only`."""
    idempotent: bool = False
    """Whether a second call with the same `idempotency_key` is harmless. It is then repeated after a crash."""
    untrusted: bool = False
    """Whether an attacker could write its results, as with mail or web pages. Rules then see `run.untrusted`."""
    undo: Code | None = None
    """`undo(args, result)` reverses a call."""
    timeout: Duration | None = None
    """How long a call may take; by default five minutes."""
    confirm: bool = False
    """Whether the requester must confirm each call, in addition to any approvers. No allow entry lifts that."""
    preview: Code | None = None
    """A function that describes a call to its approver. It may take the call's arguments, `input` and a Context."""


class McpConfig(Section):
    """An MCP server: a program to start, or an address to connect to."""

    command: Annotated[list[Text], Field(min_length=1)] | None = None
    """A program that speaks over stdio, and its arguments. It starts in the project's folder, with no sandbox."""
    url: Text | None = None
    """In place of `command`: a streamable HTTP endpoint. A redirect to another origin is an error."""
    env: dict[str, str] = {}
    """For each variable that the program gets, the name of a secret."""
    headers: dict[str, str] = {}
    """For each HTTP header, the name of a secret."""
    trust_hints: bool = False
    """Believe the server when it says that a tool is read-only or idempotent."""
    start_timeout: Duration = timedelta(minutes=1)
    """How long the server may take to connect and list its tools."""

    @model_validator(mode="after")
    def _check_alternatives(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://")
        if self.headers if self.command else self.env:
            raise ValueError("env goes with command, and headers with url")
        return self
