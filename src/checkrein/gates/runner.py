"""Runs gates: in the order of their needs, cheap ones first, and side by side where they can."""

import asyncio
import os
import time
from collections.abc import Iterable
from dataclasses import astuple
from itertools import groupby
from typing import Any

from checkrein.config import GateConfig
from checkrein.core.clock import format_duration
from checkrein.core.errors import ConfigError, NotFound, StoreError, hint
from checkrein.core.events import GateStatus
from checkrein.core.findings import Finding, GateBroken, GateResult, Outcome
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


async def run_gates(gates: Gates, names: Iterable[str], scene: GateContext) -> list[GateResult]:
    """Each result is committed to the scene's run as it comes."""
    cost: dict[str, GateCost] = {}
    for name in with_needs(gates, names):
        cost[name] = max([gates[name].cost, *(cost[need] for need in gates[name].config.needs)])
    order, place = sorted(cost, key=cost.__getitem__), await where(scene.root)
    finished = {name: asyncio.Event() for name in order}

    async def take_turn(gate: Gate[GateConfig], slots: asyncio.Semaphore) -> None:
        for need in gate.config.needs:
            await finished[need].wait()
        async with slots:
            if reason := _why_skipped(gate, scene):
                result = record(gate, scene, "skipped", Outcome(note=reason), place, time.monotonic())
            else:
                result = await check_gate(gate, scene, place)
            scene.results[gate.name] = result
        finished[gate.name].set()

    for stage, members in groupby(order, lambda name: _STAGES.get(cost[name], cost[name])):
        slots = asyncio.Semaphore(1 if stage == GateCost.TIMING else AT_ONCE)
        await together(take_turn(gates[name], slots) for name in members)
    return [scene.results[name] for name in order]


async def check_gate(gate: Gate[GateConfig], scene: GateContext, place: dict[str, Any]) -> GateResult:
    """One gate, whatever the others found. An earlier result for the same inputs stands for it."""
    began, key = time.monotonic(), await cache.key(gate, scene)
    if key and not scene.again and (earlier := cache.find(scene, key)):
        outcome = Outcome(earlier.findings, earlier.note, earlier.samples, earlier.screenshots)
        return record(gate, scene, earlier.status, outcome, earlier.where, began, {"cached": True})
    if not scene.proving:
        progress(f"{gate.name}: checking")
    status, outcome = await _check(gate, scene)
    # If the inputs changed while it ran, nobody knows which version it saw.
    if key and (status == "broken" or key != await cache.key(gate, scene)):
        key = None
    return record(gate, scene, status, outcome, place, began, {"inputs": key})


def record(
    gate: Gate[GateConfig],
    scene: GateContext,
    status: GateStatus,
    outcome: Outcome,
    place: dict[str, Any],
    began: float,
    more_facts: dict[str, Any] | None = None,
    more_content: dict[str, Any] | None = None,
) -> GateResult:
    facts = {
        "gate": gate.name,
        "gate_kind": gate.config.kind,
        "status": status,
        "blocking": gate.config.blocking and counts_here(gate.config),
        "findings": len(outcome.findings),
        "approval": outcome.approval,
        "cached": False,
        "inputs": None,
        "proving": scene.proving,
        "duration_ms": round((time.monotonic() - began) * 1000),
        "where": place,
    }
    content = _content(gate.config, outcome) | (more_content or {})
    checked = scene.run.record_raw("checked", facts | (more_facts or {}), content)
    scene.run.commit()
    return GateResult.of(checked)


def _why_skipped(gate: Gate[GateConfig], scene: GateContext) -> str | None:
    needs = [scene.results[need] for need in gate.config.needs]
    if unmet := [need.gate for need in needs if need.blocks or need.status == "skipped"]:
        return f"it needs {', '.join(unmet)}, which did not pass"
    failed = [r.gate for r in scene.results.values() if r.blocks and r.status != "skipped" and not r.approval]
    if failed and gate.cost >= GateCost.BROWSER and not scene.keep_going:
        return f"it is expensive, and {failed[0]} did not pass"
    return None


async def _check(gate: Gate[GateConfig], scene: GateContext) -> tuple[GateStatus, Outcome]:
    deadline = asyncio.timeout(gate.config.timeout.total_seconds())
    try:
        async with deadline:
            if gate.config.inputs:
                await call_blocking(lambda: scene.files(gate.config.inputs))
            outcome = await gate.check(scene)
    except (WriteConflict, StoreError):
        raise
    except (GateBroken, ConfigError) as error:
        problem = str(error)
    except (Exception, SystemExit) as error:
        late = f"it did not finish within {format_duration(gate.config.timeout)}"
        problem = late if deadline.expired() else f"it crashed: {type(error).__name__}: {error}"
    else:
        return "failed" if any(not finding.informs for finding in outcome.findings) else "passed", outcome
    return "broken", Outcome([Finding(problem, check="broken")])


def _content(config: GateConfig, outcome: Outcome) -> dict[str, Any]:
    findings = outcome.findings
    if (left_out := len(findings) - MOST_FINDINGS) > 0:
        findings = sorted(findings, key=lambda finding: finding.informs)[:MOST_FINDINGS]
        findings.append(Finding(f"and {left_out:,} more findings", informs=True))
    notes = [outcome.note]
    if config.blocking and not counts_here(config) and "only informs here" not in outcome.note:
        notes.append(f"it only informs here, and counts where {config.counts_in} is set")
    content = {
        "findings": [[to_text(part) if isinstance(part, str) else part for part in astuple(f)] for f in findings],
        "note": to_text("; ".join(filter(None, notes))),
        "samples": outcome.samples,
        "screenshots": list(map(to_text, outcome.screenshots)),
    }
    return {name: value for name, value in content.items() if value}
