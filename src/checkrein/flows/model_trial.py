"""A small real exchange with one model, to see what works. It is a run like any other, so the caps hold."""

from dataclasses import replace

from checkrein.config import Caps
from checkrein.core.actors import Actor
from checkrein.core.contracts import Contract
from checkrein.core.events import Answered
from checkrein.core.prompts import Message, ToolCall, ToolSchema
from checkrein.core.schemas import closed
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.kernel.advance import advance
from checkrein.kernel.ask import Question, ask
from checkrein.kernel.flow import Flow
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

CONTRACT, TOOL, RESULT = "contract", "tool", "result"
"""The steps: an answer that is held to a schema, a call of a tool, and an answer from that call's result."""
_ANSWER = Contract(closed({"pears": {"type": "integer", "minimum": 0}}))
_TOOL = ToolSchema("count_stock", "Counts a fruit in the stock.", closed({"fruit": {"type": "string"}}))


class ModelTrial(Flow):
    """Asks one model, without its fallbacks. The tool is made up, and nothing is run."""

    kind = "trial"
    name = "doctor --call"

    def __init__(self, model: str, *, contract_alone: bool) -> None:
        """With `contract_alone`, it first asks as a decision does, which is another kind of request."""
        self._model, self._contract_alone = model, contract_alone

    async def run(self, kernel: Kernel, actor: Actor) -> State:
        journal = await kernel.open()
        run = Run.start(kernel, self.name, self.kind, actor)
        with journal.locks.take(run.id):
            await advance(run, self, None)
        return run.state

    async def advance(self, run: Run) -> Stop:
        told = [Message("user", "There are 7 pears. How many pears are there?")]
        question = Question(CONTRACT, self._model, "Answer briefly.", told, _ANSWER, Caps(), reasks=0, fallbacks=False)
        if self._contract_alone and (stop := _failure(await ask(run, question))):
            return stop
        goal = Message("user", "How many pears are in stock?")
        instructions = "Call the tool count_stock first, then answer with what it says."
        question = replace(question, step=TOOL, instructions=instructions, messages=[goal], tools=[_TOOL])
        if isinstance(answered := await ask(run, question), Answered) and answered.calls:
            calls = tuple(ToolCall(*call) for call in answered.calls)
            turn = Message("model", answered.text or "", calls, opaque=answered.opaque)
            results = [Message("tool", "7", answers=call) for call in calls]
            answered = await ask(run, replace(question, step=RESULT, messages=[goal, turn, *results]))
        return _failure(answered) or Stop("done", f"The model {self._model} answered.")


def _failure(answered: Answered | Stop) -> Stop | None:
    if isinstance(answered, Stop):
        return answered
    return None if answered.outcome in ("ok", "invalid") else Stop("failed", answered.problem, cause=answered.outcome)
