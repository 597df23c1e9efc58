"""One actor's conversation with an agent: finding its run, and adding messages, answers and stops to it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

from checkrein.core.actors import Actor
from checkrein.core.attachments import StoredAttachment
from checkrein.core.contracts import require
from checkrein.core.errors import InputError, NotAllowed, NotFound
from checkrein.core.events import Halted, Started, Told
from checkrein.core.prompts import Message
from checkrein.core.state import ApprovalState
from checkrein.core.status import Stop
from checkrein.core.values import canonical, quote
from checkrein.flows.agent import deferral
from checkrein.flows.agent.agent import ANY_OBJECT
from checkrein.flows.agent.events import AgentStarted, ChatInput
from checkrein.flows.agent.loop import AgentFlow
from checkrein.flows.chat.log import ChatLog
from checkrein.flows.project import Project
from checkrein.journal import queries
from checkrein.journal.balances import RateExceeded
from checkrein.journal.database import WriteConflict
from checkrein.journal.queries import RequestVersion
from checkrein.journal.store import reading
from checkrein.kernel import approvals, budget
from checkrein.kernel.advance import advance, turn
from checkrein.kernel.authority import expire
from checkrein.kernel.flow import Flow
from checkrein.kernel.run import Run
from checkrein.kernel.starts import admit, request_key
from checkrein.models.limits import BYTES_A_TOKEN

MESSAGE_SHARE, HISTORY_SHARE = 0.75, 0.4
"""Of the model's context window, what one message and the host's history may fill."""


@dataclass(frozen=True, slots=True)
class NewMessage:
    """A message that has been checked and scrubbed, and is not on record yet."""

    text: str
    attachments: Sequence[StoredAttachment]
    key: str
    """Blinded. One that the sender did not give is random."""

    def is_same(self, recorded: Started | Told) -> bool:
        files = [[file["id"] for file in one.attachments] for one in (self, recorded)]
        return self.text == text_of(recorded) and files[0] == files[1]


@dataclass(frozen=True, slots=True)
class Conversation:
    """Whose conversation it is, with which agent, and what it starts from if it is new."""

    project: Project
    agent: AgentFlow
    actor: Actor
    id: str
    input: object
    history: object
    deps: Any

    @property
    def idle_since(self) -> str:
        return self.project.kernel.clock.stamp(-self.agent.config.idle_for)

    async def find(self) -> tuple[ChatLog | None, int]:
        """Its latest run as it now stands, and how many it has had. After one has ended, a message starts another."""
        kernel = self.project.kernel
        await kernel.open()
        if not (runs := await kernel.query(queries.requests, self._key)):
            return None, 0
        log = self.project.chat_logs.of(runs[0].run)
        await self.read_on(log)
        return log, len(runs)

    async def read_on(self, log: ChatLog) -> None:
        kernel = self.project.kernel
        if not log.seq:
            log.add((await Run.load(kernel, log.run)).state.events)
        elif rows := await kernel.read(kernel.journal.rows, log.run, log.seq):
            with reading(log.run):
                log.add([row.event() for row in rows])

    async def require_room(self, message: NewMessage) -> None:
        most = int(await self._window_bytes() * MESSAGE_SHARE)
        if len(message.text.encode()) + sum(file["tokens"] for file in message.attachments) > most:
            raise InputError(f"the message is too long for the model; send up to {most:,} bytes, or fewer files")

    async def over_rate(self) -> Stop | None:
        """A look before any work is done for a message. The commit that takes it is what counts it."""
        kernel, name, rate = self.project.kernel, self.agent.name, self.agent.config.limits.rate
        if rate is None:
            return None
        reached = await kernel.query(budget.is_at_rate, kernel, name, self.actor, rate)
        return budget.over_rate(name, self.actor, rate) if reached else None

    async def start(self, log: ChatLog, version: int, message: NewMessage, *, here: bool) -> Stop | None:
        """Begin the run that `log` is for. A Stop is a refusal. If another came first, the log stays empty."""
        kernel, agent = self.project.kernel, self.agent
        entry = admit(kernel, {} if self.input is None else self.input, "the input")
        history = read_history(admit(kernel, self.history, "the history").value)
        started = AgentStarted(
            goal=message.text,
            attachments=message.attachments,
            input=require(agent.input or ANY_OBJECT, entry.value, "the input"),
            scrubbed=entry.scrubbed,
            untrusted=agent.config.untrusted_goal,
            protected=await agent.snapshot(),
            queued=not here,
            chat=True,
        ).including(ChatInput(key=message.key, history=history, unsent=_too_old(history, await self._window_bytes())))
        claims = {self._key: RequestVersion(version, "", "", log.run)}
        if field := agent.config.id_field:
            key = request_key(kernel, agent.name, self.actor, request := started.input.get(field))
            if await kernel.query(queries.requests, key):
                if (await self.find())[1] >= version:
                    return None
                raise InputError(f"{agent.name} allows one run for each {field}, and {quote(request)} already has one")
            claims[key] = RequestVersion(1, "", "", log.run)
        run = Run.start(kernel, agent.name, agent.kind, self.actor, started, run_id=log.run)
        run.with_next_commit.append(partial(queries.claim_requests, claims=claims))
        with kernel.journal.locks.take(run.id), suppress(WriteConflict):
            if refusal := await self._reply(run, here=here):
                return refusal
            run.keep()
        return None

    async def add(self, log: ChatLog, message: NewMessage, *, here: bool) -> Stop | None:
        """A Stop is a refusal. If the run could not take the message just now, the log does not have it."""
        kernel = self.project.kernel
        async with turn(kernel, log.run) as run:
            log.committed(run.state.events, run.head.seq)
            if message.key in log.by_key or log.has_ended(self.idle_since) or (log.busy and not here):
                return None
            await self._withdraw_below(run)
            budget.settle_lost(run)
            expire(run)
            if here:
                run.claim()
            else:
                run.queue()
            deferral.withdraw_confirmations(run, deferral.WROTE_INSTEAD)
            deferral.set_aside(run, deferral.ENDED_FIRST)
            told = Told(about="message", by=self.actor, text=message.text, attachments=message.attachments)
            run.record(told.including(ChatInput(key=message.key)))
            with suppress(WriteConflict):
                return await self._reply(run, here=here)
        return None

    async def _reply(self, run: Run, *, here: bool) -> Stop | None:
        """Unless a rate has to be counted, the message is committed together with the model call that it leads to."""
        if (rate := self.agent.config.limits.rate) or not here:
            try:
                async with run.transaction() as tx:
                    if rate:
                        await budget.count_start(tx, run, rate)
            except RateExceeded:
                assert rate is not None
                return budget.over_rate(self.agent.name, self.actor, rate)
        if here:
            run.claimed = bool(run.head.seq)
            await advance(run, self.agent, self.deps)
        return None

    async def approvals_below(self, log: ChatLog) -> list[tuple[Run, ApprovalState]]:
        """The open approvals of its children."""
        ids = log.state.stopped.waits_for if log.state.stopped else ()
        found = [await approvals.find(self.project.kernel, id, None) for id in ids]
        return [(run, approval) for run, approval in found if approval in run.state.open_approvals]

    async def _withdraw_below(self, run: Run) -> None:
        for id in run.state.stopped.waits_for if run.state.stopped else ():
            with suppress(NotAllowed):
                await self.answer(run.id, id, yes=False, reason=deferral.WROTE_INSTEAD)

    async def answer(self, run: str, approval: str, *, yes: bool, edit: Any = None, reason: str = "") -> None:
        """Record the actor's answer to one of the run's confirmations, and to nothing else."""
        kernel, actor = self.project.kernel, self.actor

        def record(holder: Run, flow: Flow, held: ApprovalState) -> None:
            if not deferral.awaits_actor(held):
                raise NotAllowed(f"{held.id} is not a confirmation")
            if yes:
                approvals.approve(holder, flow, held, actor, edit=edit, reason=reason, happened=False, version=None)
            else:
                approvals.reject(holder, flow, held, actor, reason=reason)

        state = None
        with suppress(NotFound):
            state = (await approvals.find(kernel, approval, actor))[0].state
        if state is None or run != (state.lineage[0][0] if state.lineage else state.run):
            raise NotFound(f"this conversation has no confirmation {approval[:80]!r}")
        try:
            await approvals.answer(kernel, self.project.flow_of, approval, actor, record)
        except NotAllowed as refusal:
            # Its own words may name an approver, or quote what a rule looked up.
            why = "it is closed, it waits for an approver, or the rules do not allow the call as it is"
            raise NotAllowed(f"{approval} cannot be answered: {why}") from refusal

    async def halt(self, log: ChatLog, reply: int) -> None:
        """Ask whoever writes the reply with this number to stop."""
        while True:
            run = await Run.load(self.project.kernel, log.run)
            log.committed(run.state.events, run.head.seq)
            if log.closed or log.replies[reply - 1].result:
                return None
            with suppress(WriteConflict):
                run.record(Halted(by=self.actor))
                return await run.commit()

    async def _window_bytes(self) -> int:
        kernel = self.project.kernel
        limits = [await kernel.token_limits(name) for name in kernel.config.model_chain(self.agent.config.model)]
        return min(limit.window for limit in limits) * BYTES_A_TOKEN

    @property
    def _key(self) -> str:
        return self.project.kernel.journal.blind(
            canonical(["chat", self.agent.name, self.actor.tenant, self.actor.id, self.id])
        )


def text_of(message: Started | Told) -> str:
    return message.goal if isinstance(message, Started) else message.text


def _too_old(history: Sequence[Sequence[str]], window: int) -> int:
    """How many of the first messages do not fit in the history's share of the window."""
    sizes = accumulate(Message("user", text).size for _, text in reversed(history))
    return sum(size > window * HISTORY_SHARE for size in sizes)


def read_history(given: Any) -> list[list[str]]:
    """The role and the text of each message. Those that say nothing are left out."""
    if not isinstance(given, list):
        raise InputError('the history is a list, such as [{"role": "user", "content": "Hello"}]')
    found = []
    for number, message in enumerate(given, 1):
        role, text = (
            (message.get("role"), message.get("content", message.get("text")))
            if isinstance(message, Mapping)
            else (None, None)
        )
        if role not in ("user", "assistant") or not isinstance(text, str):
            raise InputError(
                f'message {number} of the history needs a "role" of user or assistant, and text as "content"'
            )
        found += [[role, text]] if text.strip() else []
    return found
