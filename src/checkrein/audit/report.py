"""Reports what each rule and gate has blocked, how people answered, and which have never fired."""

from collections import Counter
from dataclasses import dataclass

from checkrein.audit import records
from checkrein.core.actors import Actor
from checkrein.core.events import ProofStatus
from checkrein.core.findings import Finding, GateResult
from checkrein.core.ladder import Rung
from checkrein.core.results import Printable
from checkrein.journal import tallies
from checkrein.journal.store import reading
from checkrein.journal.tallies import Tally
from checkrein.kernel.kernel import Kernel

MAX_FAULTS = 100
MAX_REFUSALS = 1000
"""Faults are counted over this many of the newest."""
ENOUGH_APPROVALS = 5
"""Fewer than this, all given, do not yet show that people always approve."""
_RULINGS = {"reject": "blocked", "request_more_info": "sent_back", "human_review": "held"}
_OF_A_FLOW = {"followed": ["recommended"], "overridden": ["recommended", "overridden"]}
_ANSWERS = ("approved", "edited", "rejected", "expired")
_PROOFS: dict[str, ProofStatus] = {"proof proved": "proved", "proof failed": "failed", "proof unproven": "unproven"}
_Key = tuple[str, str | None, str | None]
"""A fault's gate, check and file."""


@dataclass(kw_only=True)
class Answers(Printable):
    """Counts of what became of the proposals that went to a person."""

    approved: int = 0
    """How many a person approved without an edit."""
    edited: int = 0
    rejected: int = 0
    expired: int = 0


@dataclass(kw_only=True)
class RuleRecord(Answers):
    """How often one rule fired, and what came of it."""

    rule: str
    configured: bool
    then: Rung | None = None
    fired: int = 0
    """Proposals that it fired on, also those where something stricter set the ruling."""
    blocked: int = 0
    sent_back: int = 0
    held: int = 0
    last_fired: str | None = None
    last_run: str | None = None


@dataclass(kw_only=True)
class Overrides(Answers):
    """How often the model's recommendation was raised in one flow, and how people then answered."""

    flow: str
    recommended: int = 0
    overridden: int = 0
    """Recommendations that the rules, or the flow's floor, raised."""


@dataclass(kw_only=True)
class GateRecord(Printable):
    """How often one gate ran, and what it found."""

    gate: str
    configured: bool
    checked: int = 0
    """How many times it checked real work. Proofs, cached results and skips are not counted."""
    blocked: int = 0
    informed: int = 0
    """How many times it failed while it was not blocking."""
    broken: int = 0
    last_blocked: str | None = None
    last_run: str | None = None
    last_finding: Finding | None = None
    """A finding from the last run that it blocked, unless that run was pruned."""
    proof: ProofStatus | None = None
    """How its latest proof came out."""


@dataclass(frozen=True, kw_only=True)
class Fault(Printable):
    """A finding that a gate made in more than one run."""

    gate: str
    check: str | None
    file: str | None
    runs: int
    message: str
    """The finding's most recent message."""


@dataclass(frozen=True, kw_only=True)
class Report(Printable):
    """The result of `report`: what the rules and the gates have done."""

    rules: list[RuleRecord]
    always_approved: list[str]
    never_fired: list[str]
    overrides: list[Overrides]
    """How often the model was overruled, for each flow in which it recommends a level."""
    gates: list[GateRecord]
    recurring: list[Fault]
    """Faults that were found in more than one run, the most frequent first."""
    never_refused: list[str]
    pruned: int
    """How many failed checks had their findings pruned, and so are missing from `recurring`."""
    not_covered: list[str]
    blocked: int = 0
    """Proposals that rules blocked. Like `held`, it counts each once, however many rules fired on it."""
    held: int = 0


def report(kernel: Kernel, actor: Actor | None) -> Report:
    config, tenant = kernel.config, records.tenant_of(actor)
    rules = {rule.id: RuleRecord(rule=rule.id, configured=True, then=rule.then) for rule in config.rules}
    gates = {name: GateRecord(gate=name, configured=True) for name in config.gates}
    flows: dict[str, Overrides] = {}
    last_blocks: dict[str, Tally] = {}
    overlaps = Counter[str]()
    for tally in tallies.read(kernel.journal.database, tenant):
        name = tally.name
        if tally.about == "rule":
            _count_rule(rules.setdefault(name, RuleRecord(rule=name, configured=False)), tally)
        elif tally.about == "overlap":
            overlaps[tally.what] += tally.times
        elif tally.about == "flow":
            flow = flows.setdefault(name, Overrides(flow=name))
            _add(flow, tally, *_OF_A_FLOW.get(tally.what, [tally.what]))
        else:
            _count_gate(gates.setdefault(name, GateRecord(gate=name, configured=False)), tally)
            last_blocks |= {name: tally} if tally.what == "blocked" else {}
    for name, tally in last_blocks.items():
        gates[name].last_finding = next(iter(_refusal(kernel, tally.run, tally.seq)[1]), None)
    recurring, pruned = _recurring(kernel, tenant)
    return Report(
        rules=list(rules.values()),
        always_approved=[
            rule.rule
            for rule in rules.values()
            if rule.configured and rule.approved >= ENOUGH_APPROVALS and not rule.edited + rule.rejected
        ],
        never_fired=[rule.rule for rule in rules.values() if not rule.fired],
        overrides=[flows[name] for name in sorted(flows)],
        gates=list(gates.values()),
        recurring=recurring,
        never_refused=[gate.gate for gate in gates.values() if gate.configured and not gate.blocked + gate.informed],
        pruned=pruned,
        not_covered=config.check.not_covered,
        blocked=sum(rule.blocked for rule in rules.values()) - overlaps["reject"],
        held=sum(rule.held for rule in rules.values()) - overlaps["human_review"],
    )


def _add(record: Printable, tally: Tally, *fields: str) -> None:
    for field in fields:
        setattr(record, field, getattr(record, field) + tally.times)


def _count_rule(rule: RuleRecord, tally: Tally) -> None:
    if tally.what in _ANSWERS:
        _add(rule, tally, tally.what)
    else:
        _add(rule, tally, "fired", *filter(None, [_RULINGS.get(tally.what)]))
        rule.last_fired, rule.last_run = tally.at, tally.run


def _count_gate(gate: GateRecord, tally: Tally) -> None:
    if tally.what in _PROOFS:
        gate.proof = _PROOFS[tally.what]
    else:
        _add(gate, tally, "checked", *[tally.what] * (tally.what != "passed"))
    if tally.what == "blocked":
        gate.last_blocked, gate.last_run = tally.at, tally.run


def _refusal(kernel: Kernel, run: str, seq: int) -> tuple[str, list[Finding]]:
    """The gate, and those of its findings that are still on record."""
    with reading(run):
        result = GateResult.of(kernel.journal.event(run, seq))
    return result.gate, [finding for finding in result.findings if not finding.informs]


def _recurring(kernel: Kernel, tenant: str | None) -> tuple[list[Fault], int]:
    """With the number of refusals whose findings were pruned."""
    seen, messages, pruned = dict[tuple[str, _Key], None](), dict[_Key, str](), 0
    for run, seq in tallies.refusals(kernel.journal.database, tenant, MAX_REFUSALS):
        gate, findings = _refusal(kernel, run, seq)
        pruned += not findings
        faults = {(gate, finding.check, finding.file): finding.message for finding in reversed(findings)}
        seen |= {(run, key): None for key in faults}
        messages |= faults
    commonest = Counter(key for _, key in seen).most_common(MAX_FAULTS)
    return [
        Fault(gate=key[0], check=key[1], file=key[2], runs=runs, message=messages[key])
        for key, runs in commonest
        if runs > 1
    ], pruned
