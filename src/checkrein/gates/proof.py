"""Shows that a gate can refuse: it must pass on a clean copy of the project, and fail on each of its defects."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from checkrein.config import Defect, GateConfig
from checkrein.core.errors import ConfigError
from checkrein.core.events import Environment, GateStatus, ProofStatus
from checkrein.core.fields import Record, content, fact
from checkrein.core.findings import Evidence, GateBroken, GateResult, Outcome, Trial
from checkrein.core.values import plural, quote, to_text
from checkrein.files.code import Sources
from checkrein.gates.copies import PREFIX, NotTried, copy_project, put_in
from checkrein.gates.gate import Gate, GateContext, GateCost, Gates
from checkrein.gates.kinds import load_gates
from checkrein.gates.runner import as_row, check_gate, record_result, with_needs
from checkrein.kernel.progress import progress
from checkrein.kernel.threads import call_blocking, together

AT_ONCE = 2
_AS_A_RESULT: dict[ProofStatus, GateStatus] = {"proved": "passed", "failed": "failed", "unproven": "skipped"}


class _ProofFields(Record):
    """What a proof adds to a `Checked` event."""

    proof: ProofStatus = fact()
    defects: int = fact()
    refused: int = fact()
    reason: str = content()
    trials: list[list[object]] = content()


class Prover:
    """Tries gates on copies of the project: one clean, and one for each defect."""

    def __init__(self, gates: Gates, context: GateContext, environment: Environment) -> None:
        self._gates, self._context, self._environment = gates, replace(context, proving=True), environment

    async def prove(self, names: Iterable[str]) -> None:
        """Each gate's proof is committed to the context's run as it comes."""
        gates = [self._gates[name] for name in names]
        for timed, at_once in ((False, AT_ONCE), (True, 1)):
            slots = asyncio.Semaphore(at_once)
            await together(self._prove(gate, slots) for gate in gates if (gate.cost == GateCost.TIMING) == timed)

    async def _prove(self, gate: Gate[GateConfig], slots: asyncio.Semaphore) -> None:
        began = time.monotonic()
        status, reason, trials = await self._try_defects(gate, slots)
        proof = _ProofFields(
            proof=status,
            defects=len(trials),
            refused=sum(trial.refused for trial in trials),
            reason=to_text(reason),
            trials=[as_row(trial) for trial in trials],
        )
        await record_result(gate, self._context, _AS_A_RESULT[status], Outcome(), self._environment, began, proof)

    async def _try_defects(
        self, gate: Gate[GateConfig], slots: asyncio.Semaphore
    ) -> tuple[ProofStatus, str, list[Trial]]:
        try:
            if not (defects := await call_blocking(lambda: gate.defects(self._context.root))):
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

        async def try_defect(number: int, defect: Defect) -> Trial:
            async with slots:
                progress(f"{gate.name}: defect {number} of {len(defects)}, {defect.name}")
                try:
                    return _trial(defect, await self._in_a_copy(gate, defect))
                except NotTried as error:
                    return Trial(defect.name, False, str(error))

        trials = await together(try_defect(*numbered) for numbered in enumerate(defects, 1))
        refused = sum(trial.refused for trial in trials)
        reason = f"it refused {refused} of {plural(len(trials), 'defect')}"
        return "proved" if refused == len(trials) else "failed", reason, trials

    async def _in_a_copy(self, gate: Gate[GateConfig], defect: Defect | None) -> list[GateResult]:
        """The results of its cheap needs, and last its own. It runs whatever they say, so that none can hide it."""
        needs = with_needs(self._gates, gate.config.needs)
        names = [*(need for need in needs if self._gates[need].cost < GateCost.BROWSER), gate.name]
        async with _scratch_folder(self._context.root) as copy:
            gates = await call_blocking(lambda: self._prepare(copy, names, defect))
            context = replace(self._context, evidence=Evidence(copy), results={})
            for name in names:
                context.results[name] = await check_gate(gates[name], context, self._environment)
        return list(context.results.values())

    def _prepare(self, copy: Path, names: list[str], defect: Defect | None) -> Gates:
        copy_project(self._context.root, copy)
        if defect:
            put_in(defect, copy)
        config = self._context.run.kernel.config
        settings = {"root": copy, "gates": {name: config.gates[name] for name in names}}
        try:
            return load_gates(config.model_copy(update=settings), Sources(copy))
        except ConfigError as error:
            raise NotTried(f"the gate cannot be loaded from the copy: {error}") from None


@asynccontextmanager
async def _scratch_folder(root: Path) -> AsyncIterator[Path]:
    """Where to put a copy of `root`, under the same name."""
    folder = TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True)
    try:
        yield await call_blocking(lambda: Path(folder.name).resolve() / (root.resolve().name or "project"))
    finally:
        await call_blocking(folder.cleanup)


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
