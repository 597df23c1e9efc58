"""The approval of a framework's call, which belongs to that one call and can be edited."""

from collections.abc import Sequence
from typing import Any

from checkrein.core.fields import content
from checkrein.core.state import ApprovalState
from checkrein.flows.authorisation import RuledCall
from checkrein.flows.guard.approvals import CallApproval, Verdict
from checkrein.flows.guard.events import ApprovalStarted
from checkrein.flows.guard.flow import GuardFlow
from checkrein.journal.database import WriteConflict
from checkrein.kernel.run import Run


class HeldCallStarted(ApprovalStarted):
    """The start of the run that holds such an approval."""

    session_id: str = content(pruned="")
    """By which a process that has only the call finds its session."""


class HeldCallApproval(CallApproval):
    """Asks about one call, and lets no other use the answer."""

    can_stand = False

    def __init__(
        self,
        flow: GuardFlow,
        call: dict[str, Any],
        about: list[Any],
        started: HeldCallStarted,
        *,
        only_looks: bool,
        too_hasty: bool,
        **options: Any,
    ) -> None:
        """With `only_looks`, a yes is not used up, since the call is not about to be made.

        `too_hasty` is for a try that has not looked for earlier attempts, of which a person would have to be told.
        """
        super().__init__(flow, call, **options)
        self._about, self._started, self._only_looks = about, started, only_looks
        self._too_hasty = too_hasty

    @property
    def used(self) -> str | None:
        return self._used

    async def ask(self, run: Run, calls: Sequence[RuledCall]) -> Verdict:
        if self._too_hasty:
            raise WriteConflict
        return await super().ask(run, calls)

    def about(self, run: Run) -> list[Any]:
        return self._about

    def details(self, run: Run) -> ApprovalStarted:
        return self._started

    async def _use(self, asked: Run, approval: ApprovalState) -> None:
        if not self._only_looks:
            await super()._use(asked, approval)
