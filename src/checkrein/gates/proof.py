"""Shows that a gate can refuse: it must pass on a clean copy of the project, and fail on each of its defects."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from checkrein.config import Defect, GateConfig
from checkrein.core.errors import ConfigError
from checkrein.core.events import GateStatus, ProofStatus
from checkrein.core.findings import Evidence, GateBroken, GateResult, Outcome, Trial
from checkrein.core.values import quote, to_text
from checkrein.files.code import Sources
from checkrein.gates.copies import PREFIX, NotTried, copy_project, put_in
from checkrein.gates.gate import Gate, GateContext, GateCost, Gates
from checkrein.gates.kinds import load_gates
from checkrein.gates.runner import check_gate, record, with_needs
from checkrein.kernel.progress import progress
from checkrein.kernel.threads import call_blocking, together

AT_ONCE = 2
_AS_A_RESULT: dict[ProofStatus, GateStatus] = {"proved": "passed", "failed": "failed", "unproven": "skipped"}


class Prover:
    def __init__(self, gates: Gates, scene: GateContext, place: dict[str, Any]) -> None:
        self._gates, self._scene, self._place = gates, replace(scene, proving=True), place

    async def prove(self, names: Iterable[str]) -> None:
        """Each gate's proof is committed to the scene's run as it comes."""
        gates = [self._gates[name] for name in names]
        for timed, at_once in ((False, AT_ONCE), (True, 1)):
            slots = asyncio.Semaphore(at_once)
            await together(self._prove(gate, slots) for gate in gates if (gate.cost == GateCost.TIMING) == timed)

    async def _prove(self, gate: Gate[GateConfig], slots: asyncio.Semaphore) -> None:
        began = time.monotonic()
        status, reason, trials = await self._judge(gate, slots)
        rows = [[to_text(part) if isinstance(part, str) else part for part in astuple(trial)] for trial in trials]
        facts = {"proof": status, "defects": len(trials), "refused": sum(trial.refused for trial in trials)}
        content = {"reason": to_text(reason), "trials": rows}
        record(gate, self._scene, _AS_A_RESULT[status], Outcome(), self._place, began, facts, content)

    async def _judge(self, gate: Gate[GateConfig], slots: asyncio.Semaphore) -> tuple[ProofStatus, str, list[Trial]]:
        try:
            if not (defects := await call_blocking(lambda: gate.defects(self._scene.root))):
                return "unproven", "it declares no defect", []
            async with slots:
                progress(f"{gate.name}: checking a clean copy")
                clean = await self._in_a_copy(gate, None)
        except (NotTried, GateBroken, ConfigError, OSError) as error:
            return "failed", str(error), []
        for result in clean:
            if result.blocks or (result.gate == gate.name and result.status != "passed"):
                who = "it" if result.gate == gate.name else f"{result.gate}, which it needs,"
                return "failed", f"{who} does not pass on a clean copy: {_first(result)}", []

        async def in_turn(number: int, defect: Defect) -> Trial:
            async with slots:
                progress(f"{gate.name}: defect {number} of {len(defects)}, {defect.name}")
                try:
                    return _trial(defect, await self._in_a_copy(gate, defect))
                except NotTried as error:
                    return Trial(defect.name, False, str(error))

        trials = await together(in_turn(*numbered) for numbered in enumerate(defects, 1))
        refused = sum(trial.refused for trial in trials)
        reason = f"it refused {refused} of {len(trials)} defect{'s' * (len(trials) > 1)}"
        return "proved" if refused == len(trials) else "failed", reason, trials

    async def _in_a_copy(self, gate: Gate[GateConfig], defect: Defect | None) -> list[GateResult]:
        """The results of its cheap needs, and last its own. It runs whatever they say, so that none can hide it."""
        needs = with_needs(self._gates, gate.config.needs)
        names = [*(need for need in needs if self._gates[need].cost < GateCost.BROWSER), gate.name]
        with _room_for(self._scene.root) as copy:
            gates = await call_blocking(lambda: self._prepare(copy, names, defect))
            scene = replace(self._scene, evidence=Evidence(copy), results={})
            for name in names:
                scene.results[name] = await check_gate(gates[name], scene, self._place)
        return list(scene.results.values())

    def _prepare(self, copy: Path, names: list[str], defect: Defect | None) -> Gates:
        copy_project(self._scene.root, copy)
        if defect:
            put_in(defect, copy)
        config = self._scene.run.kernel.config
        settings = {"root": copy, "gates": {name: config.gates[name] for name in names}}
        try:
            return load_gates(config.model_copy(update=settings), Sources(copy))
        except ConfigError as error:
            raise NotTried(f"the gate cannot be loaded from the copy: {error}") from None


@contextmanager
def _room_for(root: Path) -> Iterator[Path]:
    with TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve() / (root.resolve().name or "project")


def _trial(defect: Defect, results: list[GateResult]) -> Trial:
    *needs, own = results
    if own.status == "failed":
        against = (str(finding) for finding in own.findings if not finding.informs)
        if found := next((text for text in against if (defect.expect or "") in text), None):
            return Trial(defect.name, True, found)
        reason = f"the gate failed, but no finding holds {quote(defect.expect)}; the first is: {_first(own)}"
    elif own.status == "passed":
        reason = "the gate let it through"
    else:
        reason = f"the gate broke, which is no refusal: {_first(own)}"
    aside = "".join(f"; {need.gate}, which it needs, did not pass: {_first(need)}" for need in needs if need.blocks)
    return Trial(defect.name, False, reason + aside)


def _first(result: GateResult) -> str:
    return next((str(finding) for finding in result.findings if not finding.informs), result.status)
