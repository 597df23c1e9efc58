"""A manifest in plain sentences. They are text, never markup, for a terminal and a page alike."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from checkrein.core.values import dumps
from checkrein.manifest import phrases, team
from checkrein.manifest.schema import (
    Action,
    AgentManifest,
    ChatManifest,
    GuardManifest,
    IncludedManifest,
    Manifest,
    ModelUse,
)

_SPANS = {
    "usd": "on one run",
    "usd_per_day": "a day",
    "usd_per_month": "a month",
    "usd_per_tenant_day": "a day for each tenant",
    "usd_per_tenant_month": "a month for each tenant",
}
_COUNTS = {"steps": "step", "tool_calls": "tool call", "tokens": "token", "verify_attempts": "attempt"}


class ManifestSection(NamedTuple):
    """A heading, and the sentences under it."""

    title: str
    sentences: list[str]


def manifest_sections(manifest: dict[str, Any]) -> list[ManifestSection]:
    """The readable form of what `Harness.manifest` returns."""
    m = Manifest.model_validate(manifest)
    parts: dict[str, Iterable[str]] = {
        "Purpose": m.purpose.splitlines(),
        **(team.sections(m, m.team) if m.team else _guard(m, m.guard) if m.guard else _sections(m)),
        "Included rules": _included(m.included) if m.included else (),
        **({"Sandbox": phrases.sandbox(m.sandbox)} if m.sandbox else {}),
        "Conversations": _chat(m.chat) if m.chat else (),
        "Look-ups": [phrases.lookup(m, lookup) for lookup in m.lookups or ()],
        "Quotas": [phrases.quota(m, quota) for quota in m.quotas or ()],
        "Invariants": [phrases.invariant(m, invariant) for invariant in m.invariants or ()],
        "Plugins": [
            f"It uses the {used.kind} {used.name}, from the package {used.package} {used.version}."
            for used in m.plugins or ()
        ],
        "Human oversight": _oversight(m),
        "Limits": _limits(m) if not m.guard or any((m.limits.flow | m.limits.project).values()) else (),
        "Records": _records(m),
        "Off switch": _off_switch(m),
        "Promises": list(_promises(m)) or ["None is made."],
    }
    sections = [ManifestSection(title, [line for line in lines if line.strip()]) for title, lines in parts.items()]
    return [section for section in sections if section.sentences]


def _sections(m: Manifest) -> dict[str, Iterable[str]]:
    return {
        "Model": [_model(model, fallback=place > 0) for place, model in enumerate(m.models)],
        "What is sent": _data(m),
        "What the model is told": m.instructions.splitlines(),
        "What is refused": _refusals(m),
        "What it may do": _tools(m, m.agent) if m.agent else _authority(m),
        "How its answer is checked": _gates(m.agent) if m.agent else (),
    }


def _guard(m: Manifest, guard: GuardManifest) -> dict[str, Iterable[str]]:
    rules = [
        f"By the rule {rule.id}, a call of {', '.join(rule.applies_to)} {phrases.RUNGS[rule.then]}. {rule.reason}"
        for rule in m.refusals.rules
    ]
    checks = [
        f"These files change only with a person's yes: {', '.join(guard.protect)}." * bool(guard.protect),
        f"These gates run when the agent wants to stop: {', '.join(guard.verify)}." * bool(guard.verify),
        f"Snapshots of the files are kept for {phrases.span(guard.snapshots_kept)}." if guard.snapshots_kept else "",
    ]
    watching = "It only watches: what the rules say is recorded, and nothing is blocked." * guard.watch_only
    unruled = f"No rule sees the calls of these tools: {', '.join(guard.unruled_tools)}." * bool(guard.unruled_tools)
    return {"What is refused": [watching, *rules, unruled], "How the work is checked": checks}


def _included(included: IncludedManifest) -> Iterator[str]:
    if included.packs:
        yield f"It takes rules from these packs: {', '.join(included.packs)}."
    if included.files:
        yield f"It takes rules from these files: {', '.join(included.files)}."
    if included.left_out:
        yield f"These rules of the packs are left out: {', '.join(included.left_out)}."


def _model(model: ModelUse, *, fallback: bool) -> str:
    asks = "If that fails or is switched off, it asks" if fallback else "It asks"
    return phrases.asks(asks, model)


def _data(m: Manifest) -> Iterator[str]:
    sent = ", ".join(m.data.sent)
    if m.agent:
        given = "the whole input" if m.data.everything_sent else f"{'only these' if sent else 'no'} fields of the input"
        yield f"The goal, later messages and {given} are sent to the model{sent and f': {sent}'}."
        yield f"So are the results of its tools{' and the findings of its gates' * bool(m.agent.gates)}."
        if browser := m.agent.browser:
            yield f"Those include the text{' and screenshots' * browser.screenshots} of the pages that it opens."
        for model in m.agent.other_models:
            yield phrases.asks(f"A judge or a child agent can pass these on to the model {model.name}, which is", model)
    elif m.data.everything_sent:
        yield f"The whole request is sent to the model{sent and f': {sent}'}."
    else:
        yield f"Only these fields are sent to the model, with all that they hold: {sent}."
    if m.data.unnamed_fields_sent:
        yield "What is sent may also hold fields that are not named anywhere, since the input's contract allows them."
    if m.data.withheld:
        yield f"These are withheld: {', '.join(m.data.withheld)}."


def _refusals(m: Manifest) -> Iterator[str]:
    answer = m.refusals.answer
    yield "An input that does not fit its contract is refused before anything is sent."
    fits, schema = "An answer is used only if it fits this JSON Schema:", answer.json_schema
    yield phrases.quoting(f"{fits} {dumps(schema)}", fits, json.dumps(schema, indent=2, ensure_ascii=False))
    if answer.checked_in_code:
        yield "The application's code may check the answer further."
    for rule in m.refusals.rules:
        what = f"a call of {phrases.calls(m, rule.applies_to)}" if m.agent else "a proposal"
        yield phrases.by_rule(rule, f"{what} {phrases.RUNGS[rule.then]}")


def _authority(m: Manifest) -> Iterator[str]:
    if grant := m.authority.grant:
        yield (
            "It only suggests. Nothing takes effect until the person who asked accepts, which they can do once, "
            f"within {phrases.span(grant.lasts)}, and only for the same {grant.subject}. "
            "They may edit the suggestion first."
        )
    for action in m.authority.actions:
        if not grant:
            yield from _start(action)
        if action.rejected_without_a_person:
            yield "A proposal can be rejected automatically, with no person involved."
        runs = action.runs
        yield f"What goes ahead is carried out by {runs.name}." if runs else "It runs nothing: the application acts."
        if runs and runs.repeatable:
            yield "If its outcome is unknown, that function is run again without asking."
        if action.undo:
            within = f" within {phrases.span(grant.undo_for)}" if grant and grant.undo_for else ""
            yield f"It can be undone{within}, by {action.undo.name}."
        elif runs:
            yield "There is no undo."


def _start(action: Action) -> Iterator[str]:
    if action.floor == "auto_approve":
        yield "A proposal can go ahead without a person, unless the model or a rule holds it back."
        return
    yield f"At best, a proposal {phrases.RUNGS[action.floor]}{', with these exceptions' * bool(action.allow)}."
    yield from phrases.exceptions(action)
    if not action.goes_ahead_without_a_person:
        yield "Nothing goes ahead without a person."


def _tools(m: Manifest, agent: AgentManifest) -> Iterator[str]:
    if not m.authority.actions:
        yield "It has no tools."
    yield from phrases.tools_and_servers(agent)
    if agent.children:
        yield f"It can hand a goal down to {', '.join(agent.children)}, within its own limits and under its rules."
    yield from phrases.floors(m, m.authority.actions)
    if agent.untrusted_goal:
        yield "Its goal counts as untrusted text."


def _gates(agent: AgentManifest) -> Iterator[str]:
    if agent.answer == "unchecked":
        yield "Its answer is unchecked: no gate has to pass before a run is done."
    yield from phrases.gates(agent.gates, "a run is done")


def _chat(chat: ChatManifest) -> Iterator[str]:
    if chat.stream:
        yield (
            "Its text may be shown while it is written, with secrets removed, and is withdrawn if it is then cut off. "
            "An answer that has a contract or a blocking gate is shown only once it has passed."
        )
    yield "The person in a conversation answers only confirmations. Whatever else is held needs someone else."
    yield f"A conversation ends after {phrases.span(chat.idle_for)} of silence, unless a call waits for someone else."


def _oversight(m: Manifest) -> Iterator[str]:
    oversight = m.oversight
    if oversight.approvers:
        yield f"Whatever is held needs one member of each of: {', '.join(oversight.approvers)}."
    else:
        yield "Unless a rule names a group, anyone with access may approve what is held, the requester too."
    for group, members in oversight.members.items():
        yield f"The group {group} has {phrases.count(members, 'listed member')}."
    for group, sources in oversight.provider_groups.items():
        yield f"Whoever the identity provider puts in {' or '.join(sources)} is also a member of {group}."
    if oversight.members:
        yield "The application can name more members. Nobody counts as a member for their own request."
    if oversight.approval_for == "never":
        yield "What is held waits until someone answers."
    else:
        yield f"What nobody approves within {phrases.span(oversight.approval_for)} expires."
    if oversight.senders is not None:
        groups = "".join(f", a member of {group}" for group in oversight.senders)
        yield (
            f"Where its code waits for an outside event, the requester{groups} or an approver can send that over HTTP. "
            "The event's data counts as untrusted text."
        )


def _limits(m: Manifest) -> Iterator[str]:
    caps = [
        f"{who} at most ${usd} {_SPANS[key]}."
        for who, limits in (("It spends", m.limits.flow), ("The whole project spends", m.limits.project))
        for key, usd in limits.items()
        if usd is not None and key in _SPANS
    ]
    yield from caps or ["Its spending has no cap."]
    run = "Each chair's or role's run" if m.team else "A run"
    for key, noun in _COUNTS.items():
        if (most := m.limits.flow.get(key)) and (key != "verify_attempts" or m.team or (m.agent and m.agent.gates)):
            yield f"{run} has at most {phrases.count(most, noun)}{' to pass its gates' * (key == 'verify_attempts')}."
    if time := m.limits.flow.get("time"):
        yield f"{run} works for at most {phrases.span(time)}."
    if m.team:
        tasks = phrases.count(m.limits.flow["tasks"] or 0, "task")
        yield f"A plan has at most {tasks}, worked on {m.limits.flow['at_once']} at a time."
    if rate := m.limits.flow.get("rate"):
        runs, _, per = rate.partition("/")
        yield f"One person can start at most {phrases.count(runs, 'run')} in {phrases.span(per)}."


def _records(m: Manifest) -> Iterator[str]:
    yield "Every call and effect leaves a signed receipt, which says who acted and holds no content."
    if m.records.content_kept == "for_grant_and_undo":
        yield "The whole input and the answer are stored only while they are needed to accept, approve or undo."
    elif m.records.retention == "never":
        yield "The request and the answer are stored with no time limit."
    else:
        kept = phrases.span(m.records.retention)
        yield f"The request and the answer are stored until the first pruning after {kept}."


def _off_switch(m: Manifest) -> Iterator[str]:
    yield f'The command "{m.off_switch.command}" stops it before its next call, with no restart.'
    if m.off_switch.enabled_by:
        yield f"It is also off while the environment variable {m.off_switch.enabled_by} is empty."


def _promises(m: Manifest) -> Iterator[str]:
    if m.promises.decides:
        yield f"It decides nothing: nothing {'but reading ' * bool(m.agent or m.team)}goes ahead without a person."
    if m.promises.never_sends:
        yield f"It never sends: {', '.join(m.promises.never_sends)}."
