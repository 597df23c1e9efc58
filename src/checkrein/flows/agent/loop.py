"""The agent loop: ask the model, run its calls, feed back the results, and verify its final answer."""

from functools import cached_property

from checkrein.core.events import Answered, Told
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.flows.agent import context_window, deferral, limits
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.calls import CallRunner, pending_obstacle
from checkrein.flows.agent.cases import load_ancestors
from checkrein.flows.agent.events import READY, STOPPED, Replied
from checkrein.flows.agent.facts import facts_for
from checkrein.flows.agent.loop_detection import check_for_loop
from checkrein.flows.agent.outline import outline_of
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.reversals import load_children, reversals_of
from checkrein.flows.agent.transcript import FILES_REFUSED, Transcript
from checkrein.flows.agent.verify import AnswerVerification
from checkrein.flows.manifest import FlowOutline
from checkrein.kernel.ask import NOT_HERE, OUT_OF_TIME, Question, ask
from checkrein.kernel.flow import Reversal
from checkrein.kernel.leases import HANDED_OVER
from checkrein.kernel.run import Run
from checkrein.kernel.starts import OUTAGES

_FILES_REFUSED = (
    "The model's provider refused the request that held the files of your last results, so you cannot see them. "
    "Do not ask for the same files again. If you need them, say so in your answer."
)


class AgentFlow(Agent):
    """An agent with the loop that advances its runs."""

    brief = ""
    """What follows its instructions in this run."""

    async def advance(self, run: Run) -> Stop:
        await load_ancestors(run)
        async with self.open_resources(run) as resources:
            if not run.state.is_chat:
                stop = await self._work(run, resources)
                if stop.status == "failed" and stop.cause in OUTAGES and self.waits_out_an_outage(run):
                    reason = f"{stop.reason.rstrip('.')}. Resume the run once the model is back."
                    return stop._replace(status="off", reason=reason)
                return stop
            stop = await self._converse(run, resources)
            return stop._replace(cause=READY) if stop is NOT_HERE else stop

    def waits_out_an_outage(self, run: Run) -> bool:
        """Whether a child stops the runs above it, so that all can be resumed. Otherwise its parent is told.

        It does if it has work to lose, or if its parent is using a model that it has just found to be down.
        """
        if run.parent is None:
            return False
        parents_model = next(reversed(run.parent.state.asked.values())).model
        return bool(Transcript.of(run.state).turns) or parents_model in run.kernel.config.model_chain(self.config.model)

    async def _work(self, run: Run, opened: AgentResources) -> Stop:
        if isinstance(told := await self.instructions.for_run(run), Stop):
            return told
        resources = opened.with_instructions(f"{told}\n\n{self.brief}" if self.brief else told)
        while True:
            transcript = Transcript.of(run.state)
            if stop := pending_obstacle(run, self.config, transcript):
                return stop
            if transcript.turns and (calls := transcript.turns[-1].open):
                stop = await CallRunner(run, self, resources, transcript).run_calls(calls)
            elif answer := transcript.final_answer:
                stop = await AnswerVerification(run, self, resources, answer.value).verify()
            else:
                deferral.tell_outcomes(run, transcript, self.config.result_chars)
                stop = check_for_loop(run, transcript.follow()) or await self._ask(run, resources, transcript.follow())
            if stop:
                return stop

    async def _converse(self, run: Run, resources: AgentResources) -> Stop:
        """The same work, beside the calls that the conversation has gone on without. While one waits, the run does."""
        while True:
            transcript = Transcript.of(run.state)
            deferred = list(transcript.deferred.values())
            waiting = await CallRunner(run, self, resources, transcript).run_calls(deferred) if deferred else None
            if waiting and (waiting is NOT_HERE or waiting.status == "rejected"):
                return waiting
            if transcript.follow().replied:
                if waiting and not transcript.untold:
                    return waiting
                deferral.tell_outcomes(run, transcript, self.config.result_chars)
            if transcript.halted:
                deferral.halt(run)
                stop = Stop("cancelled", f"{run.state.actor.id} stopped the reply.", cause=STOPPED)
            else:
                stop = await self._work(run, resources)
            if stop is NOT_HERE or stop.status in ("running", "rejected"):
                return stop
            if stop.status == "waiting":
                return _both(stop, waiting) if waiting else stop
            if not (transcript.follow().deferred or transcript.untold):
                return stop
            deferral.set_aside(run, deferral.ENDED_FIRST)
            run.record(Replied(status=stop.status, cause=stop.cause, reason=stop.reason, output=stop.output))

    @cached_property
    def streams(self) -> bool:
        """Until a reply is whole, nobody knows whether it is the final answer, which may have to be checked first."""
        gates = (self.gates[name].config for name in self.protecting_gates())
        return self.config.stream and self.answer is None and not any(gate.blocking for gate in gates)

    async def _ask(self, run: Run, resources: AgentResources, transcript: Transcript) -> Stop | None:
        config = self.config
        if stop := limits.before_step(run, config, transcript):
            return stop
        if run.lease and run.lease.draining.is_set() and not run.state.lineage:
            return HANDED_OVER
        for name, toolset in resources.toolsets.items():
            if news := toolset.news():
                run.record(Told(about=name, text=news))
        if reminder := self.reminder(transcript.follow()):
            run.record(reminder)
        sent = await context_window.fit(run, config, resources, transcript.follow())
        if isinstance(sent, Stop):
            return sent
        facts = facts_for(run.kernel.config, run.state)
        question = Question(
            transcript.step,
            config.model,
            resources.instructions + facts.text,
            sent.messages,
            self.answer,
            config.limits,
            speaker=self.speaker,
            tools=resources.schemas,
            size=resources.size + facts.size + sent.size,
            time_left=limits.time_left(run, config, transcript),
            reasks=0,
            stream=self.streams,
            token_limit=limits.on_tokens(run, config, transcript),
        )
        answered = await ask(run, question)
        if answered is OUT_OF_TIME:
            return limits.out_of_time(run, config, transcript.follow()) or OUT_OF_TIME
        if isinstance(answered, Stop):
            return answered
        # A prompt that was too long is folded, and asked again.
        too_long = answered.outcome == "failed" and any(
            one.cause == "context" for one in run.state.answers[question.step]
        )
        if too_long:
            return None
        # A request that was turned away unread may have been so for a file, which would fail every later one too.
        turned_away = answered.outcome == "failed" and not answered.cause and answered.cost_usd == "0"
        if turned_away and transcript.follow().new_results_with_files:
            run.record(Told(about=FILES_REFUSED, text=_FILES_REFUSED))
            return None
        return _failure(answered)

    def reminder(self, transcript: Transcript) -> Told | None:
        """What the model is to be told before its next step."""
        return None

    async def load_related(self, run: Run, *, for_undo: bool) -> None:
        await (load_children(run) if for_undo else load_ancestors(run))

    def reversals(self, state: State) -> list[Reversal]:
        return reversals_of(self, state)

    def outline(self) -> FlowOutline:
        return outline_of(self)


def _both(stop: Stop, other: Stop) -> Stop:
    """One stop that waits for what the runs below either of them do."""
    waits_for = [*(stop.waits_for or ()), *(other.waits_for or ())]
    return stop._replace(waits_for=waits_for, waits_below=[*(stop.waits_below or ()), *(other.waits_below or ())])


def _failure(answered: Answered) -> Stop | None:
    """An answer that is cut off or breaks its contract is a step like any other: the model is told, and goes on."""
    match outcome := answered.outcome:
        case "ok" | "invalid" | "cut_off":
            return None
        case "refused":
            return Stop("refused", "The model refused.", cause=outcome)
        case _:
            reason = f"The model gave no answer: {answered.problem}"
            return Stop("off" if outcome == "denied" else "failed", reason, cause=answered.cause or outcome)
