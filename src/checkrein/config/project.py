"""`Config`, the whole configuration of a project, and the sections that all flows share."""

import sys
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from traceback import walk_stack
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from checkrein.config.agents import AgentConfig, McpConfig, ToolConfig
from checkrein.config.browser import BrowserConfig
from checkrein.config.fields import (
    Code,
    Duration,
    Lifetime,
    Name,
    Names,
    RungName,
    Text,
    Usd,
    lowercased,
)
from checkrein.config.flows import CapabilityConfig, DecisionConfig, FlowConfig
from checkrein.config.gates import (
    CheckConfig,
    HumanGateConfig,
    JudgeGateConfig,
)
from checkrein.config.guard import GuardConfig
from checkrein.config.models import ModelConfig
from checkrein.config.plugins import AnyGate, ToolsetTables
from checkrein.config.sandbox import SandboxConfig
from checkrein.config.section import Section
from checkrein.config.sign_in import SignInConfig
from checkrein.config.teams import TeamConfig
from checkrein.config.temporal import TemporalConfig
from checkrein.config.webhooks import WebhookConfig
from checkrein.core.errors import ConfigError, hint


class Budget(Section):
    """Limits on spending over all flows, in USD."""

    usd_per_day: Usd | None = None
    """The most that the project may spend in a UTC day."""
    usd_per_month: Usd | None = None
    """The most that the project may spend in a UTC month."""
    usd_per_tenant_day: Usd | None = None
    """The most that each tenant may spend in a UTC day."""
    usd_per_tenant_month: Usd | None = None
    """The most that each tenant may spend in a UTC month."""


class SecretConfig(Section):
    """A value that is kept from models, the journal and logs."""

    env: Text
    """The environment variable that holds it."""


class AuditConfig(Section):
    """How long the journal keeps content."""

    retention: Lifetime = None
    """How long a finished run's content is kept before `audit prune` or the worker erases it."""


def _some_time(window: timedelta) -> timedelta:
    if window < timedelta(milliseconds=1):
        raise ValueError("the window must be longer than 0")
    return window


class Allow(Section):
    """A condition under which a proposal starts at `auto_approve`, whatever its floor. Rules still apply."""

    id: Text
    """Its name in records. No two rules or allow entries share one."""
    on: Annotated[Names, Field(min_length=1)]
    """The flows or tools that it applies to: a name, a glob or a list. Letter case counts."""
    when: Text
    """A condition in CEL."""


class Rule(Allow):
    """A condition under which the ruling is at least `then`."""

    then: RungName
    """The level that the ruling is raised to when this fires."""
    reason: str = ""
    """What people and models are told. It can quote a value, as in `{args.amount}`."""
    approvers: Names = []
    """Groups from `[groups]`. When this fires, one member of each must approve."""


class Invariant(Section):
    """A statement that `policy prove` checks for every valid input. It changes no ruling."""

    id: Text
    """Its name in reports."""
    on: Annotated[Names, Field(min_length=1)]
    """The flows or tools that it is about, as a rule names them."""
    when: Text = "true"
    """A condition in CEL, as in a rule."""
    at_least: RungName = "human_review"
    """The ruling must be at least this strict whenever `when` is true. A confirmation does not count as a review."""
    approvers: Names = []
    """Groups that must then approve, unless the proposal is rejected."""


class Included(NamedTuple):
    """What a configuration's `include` has brought."""

    packs: list[str]
    files: list[Path]
    pack_files: list[Path]
    pack_rules: frozenset[str]
    """The ids of the packs' rules that are in force."""
    left_out: list[str]
    """The ids of those that are not."""


class LookupConfig(Section):
    """Live state for rules, which read it as `lookups.NAME`. It is never sent to a model."""

    on: Annotated[Names, Field(min_length=1)]
    """The flows or tools whose rules can read it, as a rule names them."""
    get: Code
    """The function. It may take the call's arguments, `input` and a Context. Rules are checked against its return
    type."""
    timeout: Duration = timedelta(seconds=10)
    """How long the function may take. If it takes longer or raises, the rules that read it fire."""


class Quota(Section):
    """A limit on a total across runs and processes, within each tenant."""

    id: Text
    """Its name in records, which no rule shares. Under a new id the totals start from nothing."""
    on: Annotated[Names, Field(min_length=1)]
    """The flows or tools whose effects count, as a rule names them."""
    amount: Text = "1"
    """A CEL expression for what each call adds to the total."""
    per: Text | None = None
    """A CEL expression, such as a customer's id. Each of its values has its own total. By default there is one
    total."""
    limit: Annotated[Decimal, Field(ge=0, le=10**12)]
    """The highest total that is allowed. A call that would exceed it fires the quota."""
    window: Annotated[Duration, AfterValidator(_some_time)]
    """The sliding period that the total covers, such as `1d`."""
    then: Annotated[Literal["human_review", "reject"], lowercased] = "human_review"
    """The level that the ruling is raised to when this fires."""
    reason: str = ""
    """What people and models are told. By default it names the limit and the window."""
    approvers: Names = []
    """Groups from `[groups]`. When this fires, one member of each must approve."""


def _calling_file() -> Path | None:
    """The file of the nearest caller that is neither Checkrein nor pydantic."""
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("checkrein", "pydantic"):
            file = frame.f_globals.get("__file__")
            return Path(file).absolute() if file else None
    return None


class Config(Section):
    """A project's whole configuration: what `checkrein.toml` holds, as an object."""

    root: Annotated[Path, AfterValidator(Path.absolute)] = Field(default_factory=Path.cwd, exclude=True)
    """The folder that paths are relative to, and that holds `.checkrein/`."""
    file: Annotated[Path | None, SkipJsonSchema()] = Field(default_factory=_calling_file, exclude=True)
    """The TOML file that it was read from, or the Python file that built it. No agent may write that file."""
    include: Names = []
    """More rules: a shipped pack, as `checkrein:git`, or a TOML file."""
    leave_out: Names = []
    """The ids of rules to leave out of the packs that `include` names."""
    models: dict[Name, ModelConfig] = {}
    """The language models, under names that flows and judge gates refer to."""
    budget: Budget = Field(default_factory=Budget)
    """Caps on what model calls may cost, in USD, across all flows."""
    groups: dict[Name, Names] = {}
    """For each group of approvers or senders, the names of its members."""
    sign_in: SignInConfig | None = None
    """The OpenID Connect provider that signs people in to the console."""
    secrets: dict[Name, SecretConfig] = {}
    """Values that are kept from models, the journal and logs."""
    audit: AuditConfig = Field(default_factory=AuditConfig)
    """How long the journal keeps requests, answers and results."""
    webhooks: dict[Name, WebhookConfig] = {}
    """HTTP notifications for when an approval opens, or a run waits or ends."""
    temporal: TemporalConfig = Field(default_factory=TemporalConfig)
    """The server that hands runs to workers on many machines."""
    decisions: dict[Name, DecisionConfig] = {}
    """Flows in which the model recommends what to do with a request, and the rules can overrule it."""
    capabilities: dict[Name, CapabilityConfig] = {}
    """Flows that make a suggestion to one person."""
    agents: dict[Name, AgentConfig] = {}
    """Flows in which the model calls tools until it has met a goal."""
    teams: dict[Name, TeamConfig] = {}
    """Flows in which several agents turn a change request, called a demand, into a tested git branch."""
    guard: GuardConfig = Field(default_factory=GuardConfig)
    """How agents that Checkrein does not run are guarded: coding agents, MCP clients and other frameworks."""
    tools: dict[str, ToolConfig] = {}
    """The options of `@tool`, for any tool. The name can be a glob, and what is set overrides the decorator."""
    mcp: dict[Name, McpConfig] = {}
    """MCP servers, for agents and for the guard."""
    browser: BrowserConfig | None = None
    """The Chromium that agents get as the tool `browser`."""
    toolsets: ToolsetTables = {}
    """The settings of toolsets that installed packages add. Each package names its own keys."""
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    """The sandbox in which agents' shell commands run."""
    gates: dict[Name, AnyGate] = {}
    """Checks that work must pass. Every gate has these settings, and each kind adds its own."""
    check: CheckConfig = Field(default_factory=CheckConfig)
    """Settings for `checkrein check`."""
    rules: list[Rule] = []
    """Conditions on what a model proposes. When a rule fires, the ruling is at least as strict as its `then`."""
    allow: list[Allow] = []
    """Conditions under which a proposal starts at `auto_approve`, whatever its floor. Rules still apply."""
    lookups: dict[Name, LookupConfig] = {}
    """Functions that fetch current data for rules to read."""
    quotas: list[Quota] = []
    """Limits on a total across runs, such as the refunds of one day."""
    invariants: list[Invariant] = []
    """Properties of the rules that `policy prove` must prove for every valid input."""
    _included: Included | None = PrivateAttr(None)

    @property
    def flows(self) -> dict[str, FlowConfig | TeamConfig]:
        return {**self.decisions, **self.capabilities, **self.agents, **self.teams}

    def model_chain(self, name: str) -> list[str]:
        """A model and its fallbacks, in the order in which they are tried."""
        chain = [name]
        while (fallback := self.models[chain[-1]].fallback) is not None:
            if fallback in chain:
                raise ValueError(f"models.{name}.fallback: the fallbacks lead back to {fallback}")
            _declared(f"models.{chain[-1]}.fallback", "model", [fallback], self.models)
            chain.append(fallback)
        return chain

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.include and self._included is None:
            return self  # An included file may declare the names.
        return self._check_whole()

    def _check_whole(self) -> Self:
        for name, count in Counter([*self.decisions, *self.capabilities, *self.agents, *self.teams]).items():
            if count > 1:
                raise ValueError(f'two flows are named "{name}"; flows share one namespace')
        for name in self.models:
            self.model_chain(name)
            _declared(f"models.{name}.headers", "secret", [*self.models[name].headers.values()], self.secrets)
        for name, flow in self.flows.items():
            _declared(f'flow "{name}"', "model", [flow.model], self.models)
            _declared(f'flow "{name}"', "group", [*flow.approvers, *getattr(flow, "senders", ())], self.groups)
        for rule in self.rules:
            _declared(f'rule "{rule.id}"', "group", rule.approvers, self.groups)
        for quota in self.quotas:
            _declared(f'quota "{quota.id}"', "group", quota.approvers, self.groups)
        for invariant in self.invariants:
            _declared(f'invariant "{invariant.id}"', "group", invariant.approvers, self.groups)
        for name, agent in self.agents.items():
            _declared(f'flow "{name}"', "gate", agent.verify, self.gates)
        for name, team in self.teams.items():
            _declared(f'flow "{name}"', "model", [team.models.heavy], self.models)
            _declared(f'flow "{name}"', "gate", team.verify, self.gates)
        _declared("guard", "gate", self.guard.verify, self.gates)
        _declared("guard", "group", self.guard.approvers, self.groups)
        for name, server in self.mcp.items():
            _declared(f"mcp.{name}", "secret", [*server.env.values(), *server.headers.values()], self.secrets)
        for login in self.browser.logins if self.browser else ():
            _declared(f"the login for {login.origin}", "secret", login.secrets, self.secrets)
        _declared("temporal", "secret", [self.temporal.api_key] if self.temporal.api_key else [], self.secrets)
        if sign_in := self.sign_in:
            _declared("sign_in", "secret", [sign_in.client_secret] if sign_in.client_secret else [], self.secrets)
            _declared("sign_in.groups", "group", [*sign_in.groups], self.groups)
        for name, webhook in self.webhooks.items():
            _declared(f"webhooks.{name}", "secret", webhook.secrets, self.secrets)
            for unknown in sorted(set(webhook.flows) - set(self.flows)):
                raise ValueError(f'webhooks.{name}.flows: there is no flow "{unknown}"; {hint(unknown, self.flows)}')
        self._check_gates()
        return self

    def _check_gates(self) -> None:
        for name, gate in self.gates.items():
            _declared(f'gate "{name}"', "gate", gate.needs, self.gates)
            if isinstance(gate, JudgeGateConfig):
                _declared(f'gate "{name}"', "model", [gate.model], self.models)
            if isinstance(gate, HumanGateConfig):
                _declared(f'gate "{name}"', "group", gate.approvers, self.groups)
        try:
            TopologicalSorter({name: gate.needs for name, gate in self.gates.items()}).prepare()
        except CycleError as cycle:
            raise ValueError(f"these gates need each other in a circle: {', '.join(cycle.args[1])}") from None


def included_by(config: Config) -> Included | None:
    """None until what `include` names has been read, or if it names nothing."""
    return config._included


def extended(config: Config, settings: dict[str, Any], included: Included | None) -> Config:
    """A checked copy with these settings, which hold what was included."""
    whole = config.model_copy(update=settings)
    whole._included = included
    try:
        return whole._check_whole()
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _declared(where: str, what: str, names: list[str], known: dict[str, Any]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f'{where} names the {what} "{name}", which is not in [{what}s]; {hint(name, known)}')


def named_in_on(config: Config) -> list[str]:
    """Every flow, tool or glob that a rule, an allow entry, a quota or a look-up is on."""
    entries: list[Allow | Quota | LookupConfig] = [
        *config.rules,
        *config.allow,
        *config.quotas,
        *config.lookups.values(),
    ]
    return [name for entry in entries for name in entry.on]
