"""Runs gates: in the order of their needs, cheap ones first, and side by side where they can."""

import asyncio
import os
import time
from collections.abc import Iterable
from dataclasses import astuple, replace
from itertools import groupby

from checkrein.config import GateConfig
from checkrein.core.clock import format_duration
from checkrein.core.errors import ConfigError, NotFound, StoreError, hint
from checkrein.core.events import Checked, Environment, GateStatus
from checkrein.core.fields import Record
from checkrein.core.findings import Finding, GateBroken, GateResult, Outcome, Trial
from checkrein.core.values import to_text
from checkrein.gates import cache
from checkrein.gates.environment import counts_here, where
from checkrein.gates.gate import Gate, GateContext, GateCost, Gates
from checkrein.journal.database import WriteConflict
from checkrein.kernel.progress import progress
from checkrein.kernel.threads import call_blocking, together

MOST_FINDINGS = 10_000
AT_ONCE = max(4, os.cpu_count() or 1)
_STAGES = {GateCost.PROGRAM: GateCost.READING, GateCost.MODEL: GateCost.BROWSER}
"""These share a stage with the kind before them."""


def with_needs(gates: Gates, names: Iterable[str]) -> list[str]:
    """These gates and all that they need, each after its needs."""
    ordered: dict[str, None] = {}

    def add(name: str) -> None:
        if name not in gates:
            raise NotFound(f'there is no gate named "{name}"; {hint(name, gates)}')
        if name not in ordered:
            for need in gates[name].config.needs:
                add(need)
            ordered[name] = None

    for name in names:
        add(name)
    return list(ordered)


async def run_gates(gates: Gates, names: Iterable[str], context: GateContext) -> list[GateResult]:
    """Each result is committed to the context's run as it comes."""
    cost: dict[str, GateCost] = {}
    for name in with_needs(gates, names):
        cost[name] = max([gates[name].cost, *(cost[need] for need in gates[name].config.needs)])
    order, environment = sorted(cost, key=cost.__getitem__), await where(context.root)
    finished = {name: asyncio.Event() for name in order}

    async def run_when_ready(gate: Gate[GateConfig], slots: asyncio.Semaphore) -> None:
        for need in gate.config.needs:
            await finished[need].wait()
        async with slots:
            if reason := _why_skipped(gate, context):
                result = await record_result(
                    gate, context, "skipped", Outcome(note=reason), environment, time.monotonic()
                )
            else:
                result = await check_gate(gate, context, environment)
            context.results[gate.name] = result
        finished[gate.name].set()

    for stage, members in groupby(order, lambda name: _STAGES.get(cost[name], cost[name])):
        slots = asyncio.Semaphore(1 if stage == GateCost.TIMING else AT_ONCE)
        await together(run_when_ready(gates[name], slots) for name in members)
    return [context.results[name] for name in order]


async def check_gate(gate: Gate[GateConfig], context: GateContext, environment: Environment) -> GateResult:
    """Runs one gate, whatever the others found. An earlier result for the same inputs stands for it."""
    began, key = time.monotonic(), await cache.key(gate, context)
    if key and not context.again and (found := await cache.find(context, key)):
        earlier = GateResult.of(found)
        outcome = Outcome(earlier.findings, earlier.note, earlier.samples, earlier.screenshots)
        return await record_result(gate, context, found.status, outcome, found.where, began, cached=True)
    if not context.proving:
        progress(f"{gate.name}: checking")
    status, outcome = await _check(gate, context)
    # If the inputs changed while it ran, nobody knows which version it saw.
    if key and (status == "broken" or key != await cache.key(gate, context)):
        key = None
    return await record_result(gate, context, status, outcome, environment, began, cache_key=key)


async def record_result(
    gate: Gate[GateConfig],
    context: GateContext,
    status: GateStatus,
    outcome: Outcome,
    environment: Environment,
    began: float,
    *more: Record,
    cached: bool = False,
    cache_key: str | None = None,
) -> GateResult:
    """Commits a gate's result to the run, with any `more` fields."""
    checked = Checked(
        gate=gate.name,
        gate_kind=gate.config.kind,
        status=status,
        blocking=gate.config.blocking and counts_here(gate.config),
        finding_count=len(outcome.findings),
        approval=outcome.approval,
        cached=cached,
        inputs=cache_key,
        proving=context.proving,
        duration_ms=round((time.monotonic() - began) * 1000),
        where=environment,
        findings=[as_row(finding) for finding in _capped(outcome.findings)],
        note=_note(gate.config, outcome),
        samples=outcome.samples,
        screenshots=list(map(to_text, outcome.screenshots)),
    )
    context.run.record(checked.including(*more))
    await context.run.commit()
    return GateResult.of(checked)


def as_row(item: Finding | Trial) -> list[object]:
    """Its fields in order, as the journal stores them."""
    return [to_text(part) if isinstance(part, str) else part for part in astuple(item)]


def _why_skipped(gate: Gate[GateConfig], context: GateContext) -> str | None:
    needs = [context.results[need] for need in gate.config.needs]
    if unmet := [need.gate for need in needs if need.blocks or need.status == "skipped"]:
        return f"it needs {', '.join(unmet)}, which did not pass"
    failed = [r.gate for r in context.results.values() if r.blocks and r.status != "skipped" and not r.approval]
    if failed and gate.cost >= GateCost.BROWSER and not context.keep_going:
        return f"it is expensive, and {failed[0]} did not pass"
    return None


async def _check(gate: Gate[GateConfig], context: GateContext) -> tuple[GateStatus, Outcome]:
    deadline = asyncio.timeout(gate.config.timeout.total_seconds())
    try:
        async with deadline:
            if gate.config.inputs:
                await call_blocking(lambda: context.files(gate.config.inputs))
            outcome = await gate.check(replace(context, timeout=gate.config.timeout))
        failed = any(not finding.informs for finding in outcome.findings)
    except (WriteConflict, StoreError):
        raise
    except (GateBroken, ConfigError) as error:
        problem = str(error)
    except (Exception, SystemExit) as error:
        late = f"it did not finish within {format_duration(gate.config.timeout)}"
        problem = late if deadline.expired() else f"it crashed: {type(error).__name__}: {error}"
    else:
        return "failed" if failed else "passed", outcome
    return "broken", Outcome([Finding(problem, check="broken")])


def _capped(findings: list[Finding]) -> list[Finding]:
    if (left_out := len(findings) - MOST_FINDINGS) <= 0:
        return findings
    kept = sorted(findings, key=lambda finding: finding.informs)[:MOST_FINDINGS]
    return [*kept, Finding(f"and {left_out:,} more findings", informs=True)]


def _note(config: GateConfig, outcome: Outcome) -> str:
    notes = [outcome.note]
    if config.blocking and not counts_here(config) and "only informs here" not in outcome.note:
        notes.append(f"it only informs here, and counts where {config.counts_in} is set")
    return to_text("; ".join(filter(None, notes)))
