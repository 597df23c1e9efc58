"""The agent loop: ask the model, run its calls, feed back the results, and verify its final answer."""

from checkrein.core.events import Answered, Told
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.flows.agent import context_window, limits
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.calls import CallRunner, pending_obstacle
from checkrein.flows.agent.cases import load_ancestors
from checkrein.flows.agent.loop_detection import check_for_loop
from checkrein.flows.agent.outline import outline_of
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.reversals import load_children, reversals_of
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.agent.verify import AnswerVerification
from checkrein.flows.manifest import FlowOutline
from checkrein.kernel.ask import OUT_OF_TIME, Question, ask
from checkrein.kernel.flow import Reversal
from checkrein.kernel.kernel import FlowTraits
from checkrein.kernel.leases import HANDED_OVER
from checkrein.kernel.run import Run


class AgentFlow(Agent):
    """An agent with the loop that advances its runs."""

    traits = FlowTraits(background=True, operation="agent")

    async def advance(self, run: Run) -> Stop:
        await load_ancestors(run)
        async with self.open_resources(run) as resources:
            while True:
                transcript = Transcript.of(run.state)
                if stop := pending_obstacle(run, self.config, transcript):
                    return stop
                if transcript.turns and transcript.turns[-1].open:
                    stop = await CallRunner(run, self, resources, transcript).run_calls()
                elif answer := transcript.final_answer:
                    stop = await AnswerVerification(run, self, resources, answer.value).verify()
                else:
                    stop = check_for_loop(run, transcript) or await self._ask(run, resources, transcript.follow())
                if stop:
                    return stop

    async def _ask(self, run: Run, resources: AgentResources, transcript: Transcript) -> Stop | None:
        config = self.config
        if stop := limits.before_step(run, config, transcript):
            return stop
        if run.lease and run.lease.draining.is_set() and not run.state.lineage:
            return HANDED_OVER
        for name, toolset in resources.toolsets.items():
            if news := toolset.news():
                run.record(Told(about=name, text=news))
        sent = context_window.fit(run, config, resources, transcript.follow())
        if isinstance(sent, Stop):
            return sent
        question = Question(
            transcript.step,
            config.model,
            resources.instructions,
            sent.messages,
            self.answer,
            config.limits,
            speaker=self.speaker,
            tools=resources.schemas,
            size=resources.size + sent.size,
            time_left=limits.time_left(run, config, transcript),
            reasks=0,
            token_limit=limits.on_tokens(run, config, transcript),
        )
        answered = await ask(run, question)
        if answered is OUT_OF_TIME:
            return limits.out_of_time(run, config, transcript.follow()) or OUT_OF_TIME
        return answered if isinstance(answered, Stop) else _failure(answered.view(Answered))

    async def load_related(self, run: Run, *, for_undo: bool) -> None:
        await (load_children(run) if for_undo else load_ancestors(run))

    def reversals(self, state: State) -> list[Reversal]:
        return reversals_of(self, state)

    def outline(self) -> FlowOutline:
        return outline_of(self)


def _failure(answered: Answered) -> Stop | None:
    """An answer that is cut off or breaks its contract is a step like any other: the model is told, and goes on."""
    match outcome := answered.outcome:
        case "ok" | "invalid" | "cut_off":
            return None
        case "refused":
            return Stop("refused", "The model refused.", cause=outcome)
        case _:
            reason = f"The model gave no answer: {answered.problem}"
            return Stop("off" if outcome == "denied" else "failed", reason, cause=outcome)
