"""A conversation's messages and replies, for its run's page."""

from collections.abc import Sequence
from typing import NamedTuple

from checkrein.audit.record_types import AuditRecord
from checkrein.core.chat import ChatEvent, EndEvent, TextEvent
from checkrein.flows.agent.events import ChatInput
from checkrein.flows.chat.conversation import text_of
from checkrein.flows.chat.log import ChatLog, Reply
from checkrein.kernel.kernel import Kernel

LATEST = 50
"""How many replies are shown. The timeline has them all."""


class Exchange(NamedTuple):
    """A reply, with the message that asked for it if there was one."""

    reply: Reply
    message: str
    events: list[ChatEvent]


class Conversation(NamedTuple):
    """The latest exchanges, and the host's own earlier messages as roles and texts."""

    history: Sequence[Sequence[str]]
    exchanges: list[Exchange]
    left_out: int
    open_approvals: set[str]
    can_go_on: bool


def conversation(kernel: Kernel, record: AuditRecord) -> Conversation | None:
    """Of a run that is one. None where its words are pruned, or cannot be trusted."""
    if record["pruned"] or not record["verified"]:
        return None
    log = ChatLog(record["run"])
    # Events that came after the record was read have not been verified.
    log.add([row.event() for row in kernel.journal.rows(log.run)[: len(record["events"])]])
    agent, left_out = kernel.config.agents.get(record["name"]), len(log.replies[:-LATEST])
    return Conversation(
        history=() if left_out else log.state.started.view(ChatInput).history,
        exchanges=[
            Exchange(reply, text_of(reply.message) if reply.message else "", _condensed(reply.events))
            for reply in log.replies[-LATEST:]
        ],
        left_out=left_out,
        open_approvals={approval.id for approval in log.state.open_approvals},
        can_go_on=agent is not None and not log.has_ended(kernel.clock.stamp(-agent.idle_for)),
    )


def _condensed(events: Sequence[ChatEvent]) -> list[ChatEvent]:
    """Each call once, where it first appears and as it last stood."""
    parts: dict[str, ChatEvent] = {}
    for event in events:
        if not isinstance(event, EndEvent):
            parts[event.part if isinstance(event, TextEvent) else event.call] = event
    return list(parts.values())
