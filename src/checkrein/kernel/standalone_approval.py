"""An approval in a run of its own, so that its answer outlasts the run that needed it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from checkrein.config import ApprovalConfig
from checkrein.core.actors import Actor
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.values import canonical
from checkrein.journal import queries
from checkrein.kernel.authority import approved_by, authorise
from checkrein.kernel.cases import Case, human_case, rule
from checkrein.kernel.flow import Flow
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import ScrubbedInput, StartOptions, request_key, start

KEY = "petition"


class StandaloneApproval(Flow):
    """Its content has `what`, `args` and `reason`, and may have `approvers`, a `preview` and `once`."""

    kind = KEY
    verb = "Approved"

    def __init__(self, name: str, config: ApprovalConfig) -> None:
        self.name, self.config, self.targets = name, config, []

    async def advance(self, run: Run) -> Stop:
        case = self.case(run.state, KEY)
        if stop := authorise(run, self.config, case, rule(run, case)):
            return stop
        people, once = " and ".join(approved_by(run.state.proposal(KEY))), "once" in run.state.started.content
        return Stop("done", f"{self.verb} by {people}.{' The same call now passes once.' * once}")

    def case(self, state: State, key: str) -> Case:
        """The run that needs the answer applies its own rules, so here there are none."""
        asked = state.started.content
        case = human_case(key, asked["what"], asked["args"], asked["reason"])
        facts = {"rules": state.started.facts.get("rules", [])}
        return replace(case, facts=facts, approvers=asked.get("approvers", ()), preview=asked.get("preview", {}))

    async def put(
        self,
        kernel: Kernel,
        actor: Actor,
        about: Any,
        content: dict[str, Any],
        *,
        again: Callable[[State], bool] = lambda _: False,
        **facts: Any,
    ) -> Run:
        """The latest petition `about` this. One that lapsed is put afresh, as is an answered one if `again` says so."""
        entry = ScrubbedInput({"about": _blind(kernel, about)}, False)

        def opening(value: Any) -> dict[str, Any]:
            return {"input": value, **content}

        run, _ = await start(kernel, self, StartOptions(actor), entry, opening, id_field="about", **facts)
        if again(run.state) if run.state.status in ("done", "rejected") else not run.state.open_approvals:
            run, _ = await start(
                kernel, self, StartOptions(actor, again=True), entry, opening, id_field="about", **facts
            )
        return run

    def approved(self, kernel: Kernel, actor: Actor, about: Any) -> bool:
        """Looks the answer up, and asks nobody."""
        earlier = queries.requests(
            kernel.journal.database, request_key(kernel, self.name, actor, _blind(kernel, about))
        )
        return bool(earlier) and Run.load(kernel, earlier[0].run).state.status == "done"


def _blind(kernel: Kernel, about: Any) -> str:
    return kernel.journal.blind(canonical(about))
