"""`check`: a run in which nothing is proposed, and the gates look at the work as it stands."""

from collections.abc import Sequence

from checkrein.config import ApprovalConfig, CheckConfig
from checkrein.core.errors import NotFound
from checkrein.core.events import Checked, Started
from checkrein.core.findings import CheckReport, Evidence, GateResult, Proof, ProofReport
from checkrein.core.status import Stop
from checkrein.flows.results import result_of
from checkrein.flows.sandbox_check import SandboxCheck
from checkrein.gates.environment import where
from checkrein.gates.gate import GateContext, Gates
from checkrein.gates.proof import Prover
from checkrein.gates.runner import run_gates, with_needs
from checkrein.gates.verdict import only_waiting
from checkrein.kernel.flow import Flow
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import ScrubbedInput, StartOptions, start


class CheckFlow(Flow):
    """Runs gates, or proves them."""

    kind = "check"

    def __init__(self, gates: Gates, settings: CheckConfig, sandboxed: SandboxCheck) -> None:
        self.name, self.config, self.targets = "check", ApprovalConfig(), []
        self.gates, self.settings, self._sandboxed = gates, settings, sandboxed

    async def advance(self, run: Run) -> Stop:
        asked = run.state.started.input
        run.claim()
        evidence = Evidence(run.kernel.config.root)
        context = GateContext(run, evidence, self.settings.limits, asked["again"], asked["keep_going"])
        if asked.get("prove"):
            await Prover(self.gates, context, await where(context.root)).prove(asked["gates"])
            return _verdict(_proofs(run))
        if not asked.get("sandbox"):
            return _gates_verdict(await run_gates(self.gates, asked["gates"], context))
        if isinstance(tried := await self._sandboxed.run(asked["gates"], context), Stop):
            return tried
        results, place = tried
        stop = _gates_verdict(results)
        return stop._replace(reason=f"{stop.reason} {place}")

    async def check(
        self, kernel: Kernel, names: Sequence[str], options: StartOptions, *, keep_going: bool, sandbox: bool = False
    ) -> CheckReport:
        chosen = self._chosen(names)
        asked = {"gates": chosen, "again": options.again, "keep_going": keep_going}
        if sandbox:
            asked |= {"gates": (chosen := await self._sandboxed.choose(chosen if names else None)), "sandbox": True}
        run, _ = await start(kernel, self, options, ScrubbedInput(asked, False), lambda value: Started(input=value))
        result = result_of(run.state)
        checked = [GateResult.of(event) for event in run.state.events if isinstance(event, Checked)]
        # Where several teams have run one gate, its worst result stands.
        latest = {one.gate: one for one in (sorted(checked, key=lambda one: one.blocks) if sandbox else checked)}
        return CheckReport(
            run=run.id,
            # The run itself is over, since the next check must look at the files afresh.
            status="waiting" if result.cause == "sign_off" else result.status,
            reason=result.reason,
            gates=[latest[name] for name in chosen if name in latest],
            not_covered=self.settings.not_covered,
        )

    async def prove(self, kernel: Kernel, names: Sequence[str], options: StartOptions) -> ProofReport:
        chosen = [name for name in self._chosen(names) if name in names or not names]
        asked = {"gates": chosen, "again": True, "keep_going": True, "prove": True}
        run, _ = await start(kernel, self, options, ScrubbedInput(asked, False), lambda value: Started(input=value))
        result, not_covered = result_of(run.state), self.settings.not_covered
        return ProofReport(
            run=run.id, status=result.status, reason=result.reason, gates=_proofs(run), not_covered=not_covered
        )

    def _chosen(self, names: Sequence[str]) -> list[str]:
        if not self.gates:
            raise NotFound("there is no gate to run; declare one under [gates]")
        return with_needs(self.gates, names or list(self.gates))


def _gates_verdict(results: list[GateResult]) -> Stop:
    if not (blocking := [result for result in results if result.blocks]):
        informing = [result.gate for result in results if result.status != "passed"]
        aside = f" These non-blocking gates did not pass: {', '.join(informing)}." if informing else ""
        return Stop("done", f"Every blocking gate passed.{aside}")
    said = "; ".join(f"{result.gate} {'waits' if result.approval else result.status}" for result in blocking)
    return Stop("unverified", f"Not passed: {said}.", cause="sign_off" if only_waiting(results) else None)


def _proofs(run: Run) -> list[Proof]:
    latest = {event.gate: event for event in run.state.events if isinstance(event, Checked) and event.proof}
    return [Proof.of(latest[name]) for name in run.state.started.input["gates"] if name in latest]


def _verdict(proofs: list[Proof]) -> Stop:
    said = [
        f"{title}: {', '.join(names)}."
        for status, title in (("failed", "The proof failed for"), ("proved", "Proved"), ("unproven", "Unproven"))
        if (names := [proof.gate for proof in proofs if proof.status == status])
    ]
    return Stop("unverified" if any(proof.status == "failed" for proof in proofs) else "done", " ".join(said))
