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
    """Turns of the model."""
    tool_calls: Annotated[int, Field(strict=True, ge=0)] | None = None
    """Proposed calls, whether or not they run."""
    tokens: Count | None = None
    """All four buckets together."""
    time: Duration | None = None
    """Time at work. Waiting for a person does not count."""
    verify_attempts: Count = 3
    """How often the gates are run before the run ends as `unverified`."""


class AgentConfig(SignalConfig, FlowConfig):
    """A flow in which a model calls tools until a goal is met."""

    tools: Annotated[list[Code], listed] = []
    """Functions, a toolset such as `browser` or `workspace`, `mcp:SERVER`, `SERVER.tool` or `agent:NAME`."""
    input: ContractSource | None = None
    """The contract of facts from the host. Rules can trust them, and the model is shown those in `sends`."""
    sends: Names | None = None
    """The only fields of `input` that reach its model, or a child's; all if left out. Rules see every field."""
    id_field: str | None = None
    """The input's own id. There is then one run for each tenant and id."""
    answer: ContractSource | None = None
    """The final answer's contract. Without one it is text."""
    untrusted_goal: bool = False
    """Whether the goal is a stranger's text."""
    verify: Names = []
    """The gates that must pass before the run is done."""
    result_chars: Annotated[int, Field(strict=True, ge=100)] = 4000
    """How much of a tool's result the model is sent at once. With the workspace, up to 40,000 if left out."""
    stream: bool = False
    """In a conversation, its text may be shown while it is written, before any check of the whole."""
    idle_for: Duration = timedelta(days=30)
    """A conversation ends when its actor has been silent for this long, unless a call waits for someone else."""
    limits: AgentLimits = Field(default_factory=AgentLimits)
    """A run that meets one stops as `limit`."""


class ToolConfig(Section):
    """The options of `@tool`. What is set here overrides the decorator."""

    read_only: bool = False
    """It changes nothing: it starts at `auto_approve`, is safe to repeat, and runs beside others."""
    floor: RungName | None = None
    """The starting rung. Without it or `read_only`, that is `human_review`."""
    idempotent: bool = False
    """Running it again with the same `idempotency_key` does no more than running it once."""
    untrusted: bool = False
    """Strangers can write its results."""
    undo: Code | None = None
    """`undo(args, result)` reverses a call."""
    timeout: Duration | None = None
    """Five minutes by default."""
    confirm: bool = False
    """The run's own actor must say yes to each call, beside any approver groups. No allow entry lifts that."""
    preview: Code | None = None
    """Returns what the person who is asked is shown. It may take any of the call's arguments, `input` and a Context."""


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
    """To connect and list its tools."""

    @model_validator(mode="after")
    def _check_alternatives(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://")
        if self.headers if self.command else self.env:
            raise ValueError("env goes with command, and headers with url")
        return self
