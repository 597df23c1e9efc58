"""Holds an approver's edit of a guarded call to the rules, while the approver can still be told."""

from collections.abc import Callable
from typing import Any

from checkrein.config import ApprovalConfig
from checkrein.core.errors import NotAllowed
from checkrein.core.events import Returned
from checkrein.core.state import State
from checkrein.flows.guard.events import ApprovalStarted
from checkrein.kernel.authority import is_refused
from checkrein.kernel.cases import Case, explain
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import KEY, StandaloneApproval


class GuardApprovals(StandaloneApproval):
    """The guard's approvals. Nothing is looked up for an edit here: the session rules again before the call runs."""

    def __init__(self, name: str, config: ApprovalConfig, call_as_case: Callable[[State, str], Case]) -> None:
        super().__init__(name, config)
        self._call_as_case = call_as_case

    async def load_related(self, run: Run, *, for_undo: bool) -> None:
        if self.editable(run.state, KEY) and (session := run.state.started.view(ApprovalStarted).session):
            run.state.derived[GuardApprovals] = await Run.load(run.kernel, session)

    def check_edit(self, state: State, key: str, edit: Any) -> Any:
        checked, session = super().check_edit(state, key, edit), state.derived.get(GuardApprovals)
        if session is None or session.state.pruned:
            return checked
        for event in session.state.events:
            if isinstance(event, Returned) and event.approval in state.approvals:
                case = self.edited(state, self._call_as_case(session.state, event.proposal), checked)
                if is_refused(case, ruling := session.kernel.policy.rule(case.target, case.values, age="stale")):
                    why = explain(case, ruling, for_approvers=True)
                    raise NotAllowed(f"{event.approval} stays open: the rules reject this edit. {why}")
        return checked
