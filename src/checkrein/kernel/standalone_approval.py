"""An approval in a run of its own, so that its answer outlasts the run that needed it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from checkrein.config import ApprovalConfig
from checkrein.core.actors import Actor
from checkrein.core.contracts import Contract
from checkrein.core.events import Observed, Started, Told
from checkrein.core.fields import Record, content, fact
from checkrein.core.schemas import Schema
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.values import canonical
from checkrein.journal import queries
from checkrein.kernel.authority import approved_by, authorise
from checkrein.kernel.cases import Case, EarlierRules, human_case, rule
from checkrein.kernel.flow import Editable, Flow
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import ScrubbedInput, StartOptions, request_key, start

KEY = "petition"


class ApprovalRequest(Started):
    """The start of such a run: what a person is asked."""

    rules: Sequence[str] = fact(default=())
    """Those that sent it to a person."""
    what: str = content(pruned="")
    args: Any = content()
    reason: str = content(pruned="")
    approvers: Sequence[str] = content(default=())
    preview: Mapping[str, Any] = content(default={})
    described: Mapping[str, Any] = content(default={})
    once: Any = content(default=None)
    """Set where a yes lets one call pass, once."""


class EditableRequest(Record):
    """The part of such a start that lets an approver edit the arguments."""

    contract: Schema | None = content(default=None)


def args_asked_about(state: State) -> Any:
    """With an approver's edit."""
    return state.proposal(KEY).edit.get("args", state.started.view(ApprovalRequest).args)


class StandaloneApproval(Flow):
    """The flow that asks a person one question, and ends with the answer."""

    kind = KEY
    verb = "Approved"

    def __init__(self, name: str, config: ApprovalConfig) -> None:
        self.name, self.config, self.targets = name, config, []

    async def advance(self, run: Run) -> Stop:
        case = self.case(run.state, KEY)
        if stop := authorise(run, self.config, case, rule(run, case)):
            return stop
        people, once = (
            " and ".join(approved_by(run.state.proposal(KEY))),
            run.state.started.view(ApprovalRequest).once is not None,
        )
        said = [event.text for event in run.state.events if isinstance(event, Told)][-1:]
        return Stop(
            "done", " ".join([f"{self.verb} by {people}.", *(said or ["The same call now passes once."] * once)])
        )

    def case(self, state: State, key: str) -> Case:
        """The run that needs the answer applies its own rules, so here there are none."""
        asked = state.started.view(ApprovalRequest)
        case = human_case(key, asked.what, args_asked_about(state), asked.reason)
        details = EarlierRules(rules=asked.rules).including(Observed.within(asked))
        return replace(
            case, details=details, approvers=asked.approvers, preview=dict(asked.preview), described=asked.described
        )

    def editable(self, state: State, key: str) -> Editable | None:
        schema = state.started.view(EditableRequest).contract
        return None if schema is None else Editable(Contract(schema), "the arguments")

    async def put(
        self,
        kernel: Kernel,
        actor: Actor,
        about: Any,
        request: ApprovalRequest,
        *,
        again: Callable[[State], bool] = lambda _: False,
    ) -> Run:
        """The latest request `about` this. One that lapsed is put afresh, as is an answered one if `again` says so."""
        await kernel.open()
        entry = ScrubbedInput({"about": _blind(kernel, about)}, False)

        def opening(value: Any) -> Started:
            return Started(input=value).including(request)

        run, _ = await start(kernel, self, StartOptions(actor), entry, opening, id_field="about")
        if again(run.state) if run.state.status in ("done", "rejected") else not run.state.open_approvals:
            run, _ = await start(kernel, self, StartOptions(actor, again=True), entry, opening, id_field="about")
        return run

    async def approved(self, kernel: Kernel, actor: Actor, about: Any) -> bool:
        """Looks the answer up, and asks nobody."""
        return (state := await self.latest(kernel, actor, about)) is not None and state.status == "done"

    async def latest(self, kernel: Kernel, actor: Actor, about: Any) -> State | None:
        earlier = await self.asked_before(kernel, actor, about)
        return (await Run.load(kernel, earlier[0])).state if earlier else None

    async def asked_before(self, kernel: Kernel, actor: Actor, about: Any) -> list[str]:
        """The runs that asked about this, newest first."""
        earlier = await kernel.query(queries.requests, request_key(kernel, self.name, actor, _blind(kernel, about)))
        return [version.run for version in earlier]


def _blind(kernel: Kernel, about: Any) -> str:
    return kernel.journal.blind(canonical(about))
