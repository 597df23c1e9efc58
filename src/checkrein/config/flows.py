"""The settings that flows share, and those of decisions and capabilities."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import (
    Field,
)

from checkrein.config.fields import (
    Code,
    ContractSource,
    Duration,
    Lifetime,
    Names,
    RateSetting,
    RungName,
    Text,
    Usd,
)
from checkrein.config.instructions import InstructionsSource
from checkrein.config.section import Section


class Caps(Section):
    """Limits on spending, in USD."""

    usd: Usd | None = None
    """The most that one run may spend on models, in USD."""
    usd_per_day: Usd | None = None
    """The most that all runs of this flow may spend in a UTC day."""
    usd_per_month: Usd | None = None
    """The most that all runs of this flow may spend in a UTC month."""


class Limits(Caps):
    """A flow's limits on spending, and on how often it is started."""

    rate: RateSetting | None = None
    """How many runs or chat messages one person may start in a sliding window, such as `10/1m` or `200/1d`."""


class Promises(Section):
    """Statements about a flow for its manifest. One that the configuration contradicts fails the load."""

    decides: Literal["nothing"] | None = None
    """Set it to `"nothing"` to promise that nothing takes effect without a person."""
    never_sends: Names = []
    """Fields of the input that never reach a model."""


class ApprovalConfig(Section):
    """Who approves, and how long an approval stays open."""

    approvers: Names = []
    """Groups from `[groups]`. Whatever waits for a person needs the approval of one member of each."""
    approval_for: Lifetime = timedelta(days=7)
    """How long an approval stays open, or `never` for no expiry."""


class BaseFlowConfig(ApprovalConfig):
    """The settings that every flow has."""

    purpose: Text | None = None
    """What the flow is for, as its manifest states it. By default the instructions."""
    promises: Promises = Field(default_factory=Promises)
    """Statements for the manifest. The configuration fails to load if it contradicts one."""
    enabled_by: Text | None = None
    """An environment variable. The flow is off while that is unset, empty, `0`, `false`, `no` or `off`."""
    limits: Limits = Field(default_factory=Limits)
    """Limits on spending and use. A run that reaches one stops with the status `limit`."""


class SignalConfig(Section):
    """The settings of a flow whose runs can wait for outside events."""

    senders: Names = []
    """Groups whose members may send events over HTTP to any run of this flow, without being approvers."""


class FlowConfig(BaseFlowConfig):
    """The settings of a flow that asks one model."""

    model: str
    """A name from `[models]`."""
    instructions: InstructionsSource
    """The system prompt: text, `file:FILE`, or `FILE.py:FUNCTION` for a function that writes it for each run."""


class DecisionConfig(SignalConfig, FlowConfig):
    """A flow in which a model assesses a request, and the rules decide on it."""

    input: ContractSource
    """The request's contract: a JSON Schema file, or a pydantic model as `file.py:Name`."""
    answer: ContractSource | None = None
    """The answer's contract. By default `risk`, `confidence`, `recommended_action` and `reason`."""
    id_field: str | None = None
    """The field that holds the request's id. A tenant's repeat of an id gets the first run's result."""
    floor: RungName | None = None
    """The level before any rule fires. By default `auto_approve`, or `human_review` if `act` is set."""
    act: Code | None = None
    """A function, as `file.py:name`, that carries out the request once it is approved."""


class CapabilityConfig(FlowConfig):
    """A flow in which a model makes a suggestion, and the person who asked accepts, edits or drops it."""

    input: ContractSource
    """The input's contract: a JSON Schema file, or a pydantic model as `file.py:Name`."""
    subject: Text
    """The input field that says what a suggestion is about, such as a task's id. It can be accepted only for that."""
    sends: Annotated[Names, Field(min_length=1)]
    """The only fields that reach the model. `owner.name` is one field of an object, or of each in a list."""
    answer: ContractSource
    """The contract of a suggestion, and of a person's edit of it."""
    apply: Code | None = None
    """`apply(input, answer)` runs on acceptance. What it returns is kept for `undo`."""
    undo: Code | None = None
    """`undo(input, kept)` reverses `apply`."""
    grant_for: Duration = timedelta(minutes=2)
    """How long a suggestion can be accepted."""
    undo_for: Duration = timedelta(days=7)
    """How long an accepted suggestion can be undone."""
