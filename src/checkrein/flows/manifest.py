"""A flow's manifest, computed from the objects that enforce it, and the promises that it must keep."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from checkrein.config import AgentConfig, FlowConfig, Invariant, ModelConfig, SandboxConfig, TeamConfig, name_of
from checkrein.config.flows import SignalConfig
from checkrein.config.project import Config, included_by
from checkrein.config.sign_in import provider_groups
from checkrein.core.clock import format_duration
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError
from checkrein.core.plugins import GATES, TOOLSETS
from checkrein.core.schemas import check_path
from checkrein.kernel.flow import Flow
from checkrein.kernel.functions import Function
from checkrein.kernel.instructions import Instructions
from checkrein.kernel.kernel import Kernel
from checkrein.manifest import schema
from checkrein.manifest.sent_fields import outgoing, overlap, schemas_at
from checkrein.models.attachments import kinds_taken
from checkrein.models.hosted.endpoints import Endpoint
from checkrein.models.limits import most_output
from checkrein.policy import Policy, Target
from checkrein.policy.scopes import covers

_USUAL_HOSTS = {"anthropic": "api.anthropic.com", "openai": "api.openai.com"}
Scrub = Callable[[Any], Any]


@dataclass(frozen=True)
class ActionOutline:
    """One action of a flow, for its manifest: what is ruled on, and what then runs."""

    target: Target
    runs: schema.FunctionManifest | None
    undo: schema.FunctionManifest | None = None
    model_can_reject: bool = False
    changes: bool = True
    """False for what only reads, or only hands a goal on."""
    label: str | None = None
    unattended_by: Sequence[str] | None = None
    """For a server's tools, which have no one floor: the settings by which a change can start at auto_approve."""
    always_held: bool = False
    """Whether it waits for a person whatever the allow entries say."""
    toolset: str | None = None

    @property
    def name(self) -> str:
        return self.label or ".".join(self.target.names)


@dataclass(frozen=True)
class FlowOutline:
    """The parts of a manifest that depend on the flow's kind."""

    section: str
    """Its table in the configuration."""
    input: Contract
    answer: Contract
    steps: Sequence[ActionOutline]
    sends: Sequence[str] | None = None
    """None where the whole input is sent."""
    grant: schema.Grant | None = None
    once_per: str | None = None
    agent: schema.AgentManifest | None = None
    other_models: Sequence[str] = ()
    team: schema.TeamManifest | None = None
    sandboxed: bool = False
    gate_kinds: Sequence[str] = ()
    """Of its gates, and those of the agents below it."""


class ConfiguredFlow(Flow):
    """A flow that the configuration names, and that has a manifest."""

    config: FlowConfig | TeamConfig
    instructions: Instructions | None = None
    """A team has only a text."""

    @abstractmethod
    def outline(self) -> FlowOutline: ...

    def check_promises(self, policy: Policy) -> None:
        """Raises ConfigError, with a line for each promise and the setting that contradicts it."""
        if not (self.config.promises.decides or self.config.promises.never_sends):
            return
        outline = self.outline()
        if broken := list(dict.fromkeys(_broken(policy, self, outline))):
            raise ConfigError("\n".join(f"{outline.section}.{self.name}.promises: {line}" for line in broken))


def named(function: Function | None, source: object) -> schema.FunctionManifest | None:
    if function is None:
        return None
    return schema.FunctionManifest(name=str(name_of(source)), repeatable=function.options.idempotent)


def describe(kernel: Kernel, flow: ConfiguredFlow) -> dict[str, Any]:
    """It reads no store and no key. Lists whose order means nothing are sorted, so that a diff is a change."""
    config, outline, project, scrub = flow.config, flow.outline(), kernel.config, kernel.secrets.scrub
    told = flow.instructions.text if flow.instructions else config.instructions
    rules = _rules(kernel.policy, outline, scrub)
    can_wait = bool(outline.agent or outline.team) or any(step.runs for step in outline.steps)
    quotas = _quotas(kernel.policy, outline, scrub)
    named = [*(rule.approvers for rule in rules), *(quota.approvers for quota in quotas)]
    groups = sorted(set(config.approvers).union(*named))

    def chains(*firsts: str) -> list[dict[str, Any]]:
        names = dict.fromkeys(name for first in firsts for name in project.model_chain(first))
        return [_model(name, project.models[name], scrub).model_dump() for name in names]

    others = {"other_models": sorted(chains(*outline.other_models), key=lambda model: model["name"])}
    heavy = {"heavy_models": chains(config.models.heavy)} if isinstance(config, TeamConfig) else {}
    optional: dict[str, Any] = {
        "agent": outline.agent and scrub(outline.agent.model_dump() | others),
        "team": outline.team and scrub(outline.team.model_dump() | others | heavy),
        "sandbox": scrub(_sandbox(project.sandbox).model_dump()) if outline.sandboxed else None,
        "chat": _chat(config) if isinstance(config, AgentConfig) else None,
        "plugins": _plugins(kernel.policy, outline) or None,
        "lookups": _lookups(kernel, outline) or None,
        "quotas": quotas or None,
        "invariants": _invariants(project.invariants, outline, scrub) or None,
        "confirmations": [step.name for step in outline.steps if step.target.confirm] or None,
        "included": included(project),
        "guard": None,
    }
    return schema.Manifest(
        format=1,
        name=flow.name,
        kind=flow.kind,
        purpose=scrub(config.purpose or told),
        models=[_model(name, project.models[name], scrub) for name in project.model_chain(config.model)],
        instructions=scrub(told),
        data=outgoing(outline.input, None if _instructions_read_input(flow) else outline.sends),
        refusals=schema.Refusals(
            input=_contract_manifest(outline.input, scrub),
            answer=_contract_manifest(outline.answer, scrub),
            rules=rules,
        ),
        authority=schema.Authority(
            actions=[_action(kernel.policy, outline, step, scrub) for step in outline.steps],
            grant=outline.grant,
            once_per=outline.once_per,
        ),
        oversight=schema.OversightManifest(
            approvers=sorted(set(config.approvers)),
            # Even a digest of the names would let a reader confirm a guess.
            members={group: len(set(project.groups[group])) for group in groups},
            provider_groups=provider_groups(project.sign_in, groups),
            approval_for="never" if config.approval_for is None else format_duration(config.approval_for),
            senders=sorted(set(config.senders)) if isinstance(config, SignalConfig) and can_wait else None,
        ),
        limits=schema.LimitsManifest(flow=format_settings(config.limits), project=format_settings(project.budget)),
        records=schema.RecordsManifest(
            content_kept="for_grant_and_undo" if outline.grant else "until_pruned",
            retention=project.audit.model_dump(mode="json")["retention"],
        ),
        off_switch=schema.OffSwitch(command=f"checkrein off {flow.name}", enabled_by=config.enabled_by),
        promises=schema.Promised(decides=config.promises.decides, never_sends=sorted(set(config.promises.never_sends))),
        **optional,
    ).model_dump(mode="json", exclude={key for key, part in optional.items() if part is None})


def included(project: Config) -> schema.IncludedManifest | None:
    if (found := included_by(project)) is None:
        return None
    files = sorted(path.name for path in found.files)
    return schema.IncludedManifest(packs=found.packs, files=files, left_out=found.left_out)


def _instructions_read_input(flow: ConfiguredFlow) -> bool:
    return flow.instructions is not None and flow.instructions.read_input


def unplaced(path: str) -> str:
    """A manifest is published, so it tells nothing of this machine's folders."""
    return Path(path).name or "/" if Path(path).is_absolute() else path


def _plugins(policy: Policy, outline: FlowOutline) -> list[schema.PluginUse]:
    """Those of installed packages."""
    used = {GATES.installed(kind) for kind in outline.gate_kinds}
    used |= {TOOLSETS.installed(step.toolset) for step in outline.steps if step.toolset}
    used |= {plugin for step in outline.steps for plugin in policy.plugins(step.target)}
    return [
        schema.PluginUse(kind=plugin.kind, name=plugin.name, package=str(plugin.package), version=str(plugin.version))
        for plugin in sorted(filter(None, used), key=str)
    ]


def _chat(config: AgentConfig) -> schema.ChatManifest | None:
    if not config.stream and config.idle_for == AgentConfig.model_fields["idle_for"].default:
        return None
    return schema.ChatManifest(stream=config.stream, idle_for=format_duration(config.idle_for))


def _sandbox(config: SandboxConfig) -> schema.SandboxManifest:
    return schema.SandboxManifest(
        isolated=not config.run_without_a_sandbox,
        time=format_duration(config.time),
        memory_mb=config.memory_mb,
        processes=config.processes,
        output_mb=config.output_mb,
        reads=sorted(set(map(unplaced, config.read))),
        variables=sorted(config.env),
        hosts=sorted(set(config.hosts)),
    )


def _model(name: str, config: ModelConfig, scrub: Scrub) -> schema.ModelUse:
    endpoint, host = Endpoint(name, config), None
    provider, model = (
        ("scripted", str(name_of(config.use))) if callable(config.use) else (endpoint.provider, endpoint.model)
    )
    if provider not in ("local", "scripted"):
        host = (endpoint.host or None) if endpoint.url else _USUAL_HOSTS.get(endpoint.family)
    elif Path(model).is_absolute():
        model = Path(model).name
    return schema.ModelUse(
        name=name,
        provider=provider,
        model=scrub(model),
        host=scrub(host),
        max_output_tokens=most_output(config),
        attachments=kinds_taken(config),
        settings=scrub(config.settings),
        headers=sorted(config.headers),
        retries=config.retries,
        timeout=format_duration(config.timeout),
        price=config.price and {key: usd for key, usd in format_settings(config.price).items() if usd is not None},
    )


def format_settings(settings: BaseModel) -> dict[str, str | None]:
    """5, 5.0 and "5.00" are one amount."""
    return {key: None if value is None else _format_value(value) for key, value in settings}


def _format_value(value: object) -> str:
    if isinstance(value, timedelta):
        return format_duration(value)
    return f"{value.normalize():f}" if isinstance(value, Decimal) else str(value)


def _contract_manifest(contract: Contract, scrub: Scrub) -> schema.ContractManifest:
    return schema.ContractManifest(json_schema=scrub(contract.schema), checked_in_code=contract.model is not None)


def _rules(policy: Policy, outline: FlowOutline, scrub: Scrub) -> list[schema.RuleUse]:
    covering = {step.name: policy.rules_for(step.target) for step in outline.steps}
    rules = {rule.id: rule for found in covering.values() for rule in found}
    return [
        schema.RuleUse(
            id=rule.id,
            when=scrub(rule.when),
            applies_to=[name for name, found in covering.items() if rule in found],
            then=rule.then,
            reason=scrub(rule.reason),
            approvers=sorted(set(rule.approvers)),
        )
        for _, rule in sorted(rules.items())
    ]


def _invariants(declared: list[Invariant], outline: FlowOutline, scrub: Scrub) -> list[schema.InvariantManifest]:
    return [
        schema.InvariantManifest(
            id=one.id,
            applies_to=names,
            when=scrub(" ".join(one.when.split())),
            at_least=one.at_least,
            approvers=sorted(one.approvers),
        )
        for one in sorted(declared, key=lambda one: one.id)
        if (names := [step.name for step in outline.steps if covers(one.on, step.target)])
    ]


def _quotas(policy: Policy, outline: FlowOutline, scrub: Scrub) -> list[schema.QuotaUse]:
    covering = {step.name: policy.quotas_for(step.target) for step in outline.steps}
    quotas = {quota.id: quota for found in covering.values() for quota in found}
    return [
        schema.QuotaUse(
            id=quota.id,
            applies_to=[name for name, found in covering.items() if quota in found],
            amount=scrub(quota.amount),
            per=scrub(quota.per),
            limit=_format_value(quota.limit),
            window=_format_value(quota.window),
            then=quota.then,
            reason=scrub(quota.reason),
            approvers=sorted(set(quota.approvers)),
        )
        for _, quota in sorted(quotas.items())
    ]


def _lookups(kernel: Kernel, outline: FlowOutline) -> list[schema.LookupUse]:
    read = {step.name: kernel.policy.plan(step.target).lookups for step in outline.steps if kernel.lookups}
    return [
        schema.LookupUse(
            name=name,
            get=str(name_of(kernel.config.lookups[name].get)),
            read_for=[step for step, names in read.items() if name in names],
            json_schema=kernel.secrets.scrub(kernel.lookups[name].type.schema),
            timeout=format_duration(kernel.config.lookups[name].timeout),
        )
        for name in sorted(set[str]().union(*read.values()))
    ]


def _action(policy: Policy, outline: FlowOutline, step: ActionOutline, scrub: Scrub) -> schema.Action:
    allow = sorted((entry.id, entry.when) for entry in policy.allow_for(step.target) if not step.always_held)
    rungs = {step.target.start, *(rule.then for rule in policy.rules_for(step.target))}
    rungs |= {quota.then for quota in policy.quotas_for(step.target)}
    unasked = outline.grant is None and not step.target.confirm
    return schema.Action(
        name=step.name,
        floor=step.target.start,
        allow=[schema.ConditionManifest(id=id, when=scrub(when)) for id, when in allow],
        runs=step.runs,
        undo=step.undo,
        goes_ahead_without_a_person=unasked and (step.target.start == "auto_approve" or bool(allow)),
        rejected_without_a_person=step.model_can_reject or "reject" in rungs,
    )


def _unattended(policy: Policy, outline: FlowOutline, step: ActionOutline) -> Iterator[str]:
    """Each setting by which this can change something with no person. No rule counts against it, as it may not fire."""
    if outline.grant is None and step.changes and not (step.always_held or step.target.confirm):
        if step.unattended_by is not None:
            yield from step.unattended_by
        elif step.target.start == "auto_approve":
            yield f'the floor of {step.name}, which is auto_approve; set floor = "human_review"'
        for entry in policy.allow_for(step.target):
            yield f'the allow entry "{entry.id}", which needs no person; take {step.name} out of its "on"'


def _broken(policy: Policy, flow: ConfiguredFlow, outline: FlowOutline) -> Iterator[str]:
    promises, schema = flow.config.promises, outline.input.schema
    article = "an" if outline.agent else "a"
    for step in outline.steps if promises.decides else ():
        for setting in _unattended(policy, outline, step):
            yield f'decides = "nothing" is contradicted by {setting}, or drop the promise'
    for path in promises.never_sends:
        promise = f'never_sends "{path}"'
        if _instructions_read_input(flow):
            yield f"{promise} is contradicted by instructions, whose function takes the whole input; drop one of them"
        elif outline.sends is None:
            mend = "name what it may send in sends, or drop the promise" if outline.agent else "drop the promise"
            yield f"{promise} is contradicted by input, all of which {article} {flow.kind} sends; {mend}"
        elif sent := [other for other in outline.sends if overlap(path, other)]:
            yield f'{promise} is contradicted by sends, which has "{sent[0]}"; send less, or drop the promise'
        elif not schemas_at(schema, path):
            problem = check_path(schema, path) or "the contract does not name it; add it there, or promise its parent"
            yield f"{promise} would promise nothing, as {problem}"
