"""An agent: ask the model, put each call on the one path, feed back the results, and verify the claim."""

from checkrein.core.events import Answered
from checkrein.core.status import Stop
from checkrein.flows.agent import calls, context_window, limits, loop_detection, toolsets
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.transcript import ProposedCall, Transcript
from checkrein.flows.agent.verify import verify
from checkrein.kernel.ask import NOT_HERE, OUT_OF_TIME, Question, ask
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import Case, rule
from checkrein.kernel.leases import HANDED_OVER
from checkrein.kernel.run import Run
from checkrein.kernel.threads import together
from checkrein.kernel.waits import standstill


class AgentFlow(Agent):
    """The loop. What an agent is made of, and how it looks from outside, is in `loop/agent.py`."""

    async def advance(self, run: Run) -> Stop:
        async with self.equip(run) as kit:
            while True:
                talk = Transcript.of(run.state)
                if stop := toolsets.obstructed(run, self.config, talk):
                    return stop
                if talk.turns and talk.turns[-1].open:
                    stop = await self._work(run, kit, talk)
                elif talk.claim:
                    stop = await verify(run, self, kit, talk)
                else:
                    stop = loop_detection.watch(run, talk) or await self._ask(run, kit, talk.follow())
                if stop:
                    return stop

    async def _ask(self, run: Run, kit: AgentResources, talk: Transcript) -> Stop | None:
        config = self.config
        if stop := limits.before_step(run, config, talk):
            return stop
        if run.lease and run.lease.draining.is_set() and not run.state.lineage:
            return HANDED_OVER
        toolsets.tell_news(run, kit)
        sent = context_window.fit(run, config, kit, talk.follow())
        if isinstance(sent, Stop):
            return sent
        question = Question(
            talk.step,
            config.model,
            kit.instructions,
            sent.messages,
            self.answer,
            config.limits,
            speaker=self.speaker,
            tools=kit.schemas,
            size=kit.size + sent.size,
            time_left=limits.time_left(run, config, talk),
            reasks=0,
            token_limit=limits.on_tokens(run, config, talk),
        )
        answered = await ask(run, question)
        if answered is OUT_OF_TIME:
            return limits.out_of_time(run, config, talk.follow()) or OUT_OF_TIME
        return answered if isinstance(answered, Stop) else _failure(answered.view(Answered))

    async def _work(self, run: Run, kit: AgentResources, talk: Transcript) -> Stop | None:
        """Do each call of the turn that may be done. One that waits holds up only those at its own station."""
        if stop := calls.lapsed(run, talk):
            return stop
        reads: list[tuple[ProposedCall, Case]] = []
        waits: dict[str, Stop] = {}
        for item in calls.in_order(run, kit, talk):
            if (queue := kit.station_of(item) or item.key) in waits:
                continue
            if reads and not kit.reads_only(item) and (stop := await self._read(run, kit, reads)):
                return stop
            stop = limits.before_call(run, self.config, talk.follow(), item)
            if stop := stop or toolsets.obstructed(run, self.config, talk):
                return await self._read(run, kit, reads) or stop
            if not toolsets.can_be_judged(run, kit, item):
                waits[queue] = NOT_HERE
                continue
            if (case := await calls.check(run, self, kit, talk, item)) is None:
                continue
            ruling = rule(run, case)
            case = await toolsets.present(run, kit, talk, item, case, ruling)
            if stop := authorise(run, self.config, case, ruling):
                if stop.status == "waiting":
                    waits[queue] = stop
                    if (hold := run.state.proposal(item.key).approval) and hold.unknown_outcome:
                        break  # What comes after may rest on a call whose outcome nobody knows.
                elif not calls.send_back(run, item, stop):
                    return stop
            elif kit.reads_only(item):
                reads.append((item, case))
            elif stop := await calls.perform(run, self, kit, item, case):
                return stop
        return await self._read(run, kit, reads) or next(iter(waits.values()), None) or standstill(run.state)

    async def _read(self, run: Run, kit: AgentResources, reads: list[tuple[ProposedCall, Case]]) -> Stop | None:
        """Read-only calls that follow each other run side by side."""
        jobs = [calls.perform(run, self, kit, item, case) for item, case in reads]
        reads.clear()
        stops = await together(jobs) if len(jobs) > 1 else [await job for job in jobs]
        return next(filter(None, stops), None)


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
