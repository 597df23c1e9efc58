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
    """For one run."""
    usd_per_day: Usd | None = None
    """For all runs of this flow, by UTC day."""
    usd_per_month: Usd | None = None
    """For all runs of this flow, by UTC month."""


class Limits(Caps):
    """A flow's limits on spending, and on how often it is started."""

    rate: RateSetting | None = None
    """How many runs one person may start, or messages send, in a sliding window, such as `10/1m` or `200/1d`."""


class Promises(Section):
    """Statements about a flow for its manifest. One that the configuration contradicts fails the load."""

    decides: Literal["nothing"] | None = None
    """Nothing takes effect without a person."""
    never_sends: Names = []
    """Fields of the input that never reach a model."""


class ApprovalConfig(Section):
    """Who approves, and how long an approval stays open."""

    approvers: Names = []
    """Groups of which one member each must approve whatever this flow holds for a person."""
    approval_for: Lifetime = timedelta(days=7)
    """How long an approval stays open, or `never` for no expiry."""


class BaseFlowConfig(ApprovalConfig):
    """The settings that every flow has."""

    purpose: Text | None = None
    """What the manifest says that it is for; by default the instructions."""
    promises: Promises = Field(default_factory=Promises)
    """One that the configuration contradicts fails the load."""
    enabled_by: Text | None = None
    """An environment variable. The flow is off while that is unset, empty, `0`, `false`, `no` or `off`."""
    limits: Limits = Field(default_factory=Limits)
    """A run that meets one stops as `limit`."""


class SignalConfig(Section):
    """The settings of a flow whose runs can wait for outside events."""

    senders: Names = []
    """Groups whose members may send events to anyone's run of it over HTTP, without being approvers."""


class FlowConfig(BaseFlowConfig):
    """The settings of a flow that asks one model."""

    model: str
    """A name from `[models]`."""
    instructions: InstructionsSource
    """What the model is told: a text, `file:FILE`, or `FILE.py:FUNCTION` for one that writes it for each run."""


class DecisionConfig(SignalConfig, FlowConfig):
    """A flow in which a model assesses a request, and the rules decide on it."""

    input: ContractSource
    """The request's contract."""
    answer: ContractSource | None = None
    """The answer's contract. By default `risk`, `confidence`, `recommended_action` and `reason`."""
    id_field: str | None = None
    """The request's own id. There is then one run for each tenant and id."""
    floor: RungName | None = None
    """The starting rung: `auto_approve`, or `human_review` where `act` is set."""
    act: Code | None = None
    """Runs once the request is approved."""


class CapabilityConfig(FlowConfig):
    """A flow in which a model makes a suggestion, and the person who asked accepts, edits or drops it."""

    input: ContractSource
    """The input's contract."""
    subject: Text
    """The input field that the grant is bound to."""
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
