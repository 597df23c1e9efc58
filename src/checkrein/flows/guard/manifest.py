"""The guard's manifest. It has no model and no contracts, so it is mostly its rules."""

from typing import Any

from pydantic import BaseModel

from checkrein.config.sign_in import provider_groups
from checkrein.core.clock import format_duration
from checkrein.flows.guard.flow import GUARD, GuardFlow
from checkrein.flows.manifest import format_settings, included
from checkrein.kernel.kernel import Kernel
from checkrein.manifest import schema

PURPOSE = "Rules on the tool calls of an outside agent."


def describe_guard(kernel: Kernel, flow: GuardFlow) -> dict[str, Any]:
    project, config, policy, scrub = kernel.config, flow.config, kernel.policy, kernel.secrets.scrub
    targets = {target.names[-1]: target for target in (*flow.targets, *map(flow.target, config.tools))}
    covering = {name: policy.rules_for(target) for name, target in targets.items()}
    rules = [
        schema.RuleUse(
            id=id,
            when=scrub(rule.when),
            applies_to=[name for name, found in covering.items() if rule in found],
            then=rule.then,
            reason=scrub(rule.reason),
            approvers=sorted(set(rule.approvers)),
        )
        for id, rule in sorted({rule.id: rule for found in covering.values() for rule in found}.items())
    ]
    actions = [
        schema.Action(
            name=name,
            floor="auto_approve",
            allow=[],
            runs=None,
            undo=None,
            goes_ahead_without_a_person=True,
            rejected_without_a_person=any(rule.then == "reject" for rule in found),
        )
        for name, found in covering.items()
    ]
    anything = schema.ContractManifest(json_schema={}, checked_in_code=False)
    groups = sorted({*config.approvers, *(group for rule in rules for group in rule.approvers)})
    manifest = schema.Manifest(
        format=1,
        name=GUARD,
        kind=GUARD,
        purpose=PURPOSE,
        models=[],
        instructions="",
        data=schema.DataManifest(sent=[], withheld=[], everything_sent=False, unnamed_fields_sent=False),
        refusals=schema.Refusals(input=anything, answer=anything, rules=rules),
        authority=schema.Authority(actions=actions, grant=None, once_per=None),
        oversight=schema.OversightManifest(
            approvers=sorted(set(config.approvers)),
            members={group: len(set(project.groups[group])) for group in groups},
            provider_groups=provider_groups(project.sign_in, groups),
            approval_for="never" if config.approval_for is None else format_duration(config.approval_for),
            senders=None,
        ),
        limits=schema.LimitsManifest(flow=_caps(config.limits), project=_caps(project.budget)),
        records=schema.RecordsManifest(
            content_kept="until_pruned", retention=project.audit.model_dump(mode="json")["retention"]
        ),
        off_switch=schema.OffSwitch(command=f"checkrein off {GUARD}", enabled_by=None),
        promises=schema.Promised(decides=None, never_sends=[]),
        included=included(project),
        guard=schema.GuardManifest(
            watch_only=config.watch_only,
            protect=scrub(config.protect),
            verify=sorted(config.verify),
            snapshots_kept=format_duration(config.keep_snapshots) if config.snapshots else None,
            unruled_tools=sorted(set(config.unruled_tools)),
        ),
    )
    return manifest.model_dump(mode="json", exclude={key for key, part in manifest if part is None})


def _caps(settings: BaseModel) -> dict[str, str | None]:
    """They hold for what passes the harness: an integration's model requests, and judges."""
    return {name: usd for name, usd in format_settings(settings).items() if name.startswith("usd") and usd}
