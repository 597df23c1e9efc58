"""Verifies a framework's final answer."""

from dataclasses import replace
from typing import Any

from checkrein.core.status import Stop
from checkrein.flows.guard.session import GuardSession
from checkrein.flows.guard.verify import StopVerification
from checkrein.gates.gate import GateContext
from checkrein.kernel.run import Run


class AnswerVerification(StopVerification):
    """Unlike a hook, an integration knows the goal and the input, and gives them to the gates."""

    def __init__(self, run: Run, session: GuardSession, goal: str, given: Any, answer: Any, *, can_retry: bool) -> None:
        super().__init__(run, session, "", {}, None)
        self._evidence, self._can_retry = run.kernel.secrets.scrub([goal, given, answer]), can_retry

    def can_be_mended(self, stop: Stop) -> bool:
        return self._can_retry and super().can_be_mended(stop)

    @property
    def why_no_retry(self) -> str:
        return super().why_no_retry if self._can_retry else "the framework allows no further try"

    async def gate_context(self) -> GateContext | Stop:
        if isinstance(context := await super().gate_context(), Stop):
            return context
        goal, given, answer = self._evidence
        return replace(context, evidence=replace(context.evidence, goal=goal, input=given, answer=answer))
