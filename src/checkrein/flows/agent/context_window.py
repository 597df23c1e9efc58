"""Fits the transcript into the model's context window.

What is sent grows only at its end, but for rare, large folds, so that a provider's cache keeps its prefix.
"""

from collections.abc import Collection
from itertools import groupby
from operator import itemgetter

from checkrein.config import AgentConfig
from checkrein.core.attachments import CheckedAttachment
from checkrein.core.events import Folded, Told
from checkrein.core.prompts import Message
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.values import dumps
from checkrein.flows.agent import tool_results
from checkrein.flows.agent.events import ChatInput
from checkrein.flows.agent.facts import facts_for
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.transcript import ANCESTORS, Transcript, Turn
from checkrein.kernel import budget
from checkrein.kernel.retries import follow_ups
from checkrein.kernel.run import Run
from checkrein.models.limits import BYTES_A_TOKEN, USUAL_WINDOW, TokenLimits, window_advice
from checkrein.tools.workspace import WORKSPACE

AFTER_A_REFUSAL = 0.8
"""The share of a prompt that was too long which the window is then taken to hold."""
AFTER_A_FOLD = 0.4
"""The share of the room that is still in use after a fold."""
CODE_CHARS = 40_000
TRAIL = 8
"""Turns that only browsed, and are this far behind the last page, are left out this many at a time."""
_BEGINS = "[The conversation begins.]"
_UNSENDABLE = "[A message of the person's is left out here: it was refused, or its files could not be read.]"
_NO_FILES = "[The files of this result are left out: the model's provider refused them.]"


class ContextWindow:
    """The messages to send. Results before `folded` are replaced by a mark, and turns before `dropped` are left out."""

    def __init__(self, transcript: Transcript, sizes: tool_results.Sizes, folded: int, dropped: int) -> None:
        self.transcript, self.sizes, self.folded, self.dropped = transcript, sizes, folded, dropped
        self.page = transcript.page
        self._page_turn = int(transcript.page.key.partition(".")[0]) - 1 if transcript.page else 0
        self._trail = max(self._page_turn // TRAIL - 1, 0) * TRAIL
        self.messages: list[Message] = []
        self.size = 0
        self._turns = self._told = 0
        started = transcript.state.started
        goal, files = started.goal, _given(transcript.state)
        self.left_out, self.unsendable = transcript.left_out, transcript.unsendable
        if started.seq in self.unsendable:
            goal, files = _UNSENDABLE, []
        if transcript.state.is_chat and (dropped or self.left_out):
            goal, files = _BEGINS, []
        else:
            self._add(_history(started.view(ChatInput)))
        self._add([Message("user", goal, attachments=files)])
        if dropped:
            self._add([Message("user", f"[Your first {dropped} turns are left out, to make room.]")])
        if self._trail > dropped:
            self._add([Message("user", "[Old browser steps are left out. What you wrote beside a call is kept.]")])

    def follow(self) -> "ContextWindow":
        turns = self.transcript.turns
        while True:
            told = turns[self._turns - 1].told if self._turns else self.transcript.told_first
            if len(told) > self._told:
                self._add(self._of_told(told[self._told :]))
                self._told = len(told)
            if self._turns == len(turns):
                return self
            if self._turns >= self.dropped:
                self._add(self.of_turn(self._turns, self._turns < self.folded))
            self._turns, self._told = self._turns + 1, 0

    def _add(self, messages: list[Message]) -> None:
        self.messages += messages
        for message in messages:
            self.size += message.size

    def _of_told(self, told: list[Told]) -> list[Message]:
        """A person's messages are part of the goal, and always stay. A conversation's go with their turns."""
        if self.transcript.state.is_chat and self._turns < self.dropped:
            return []
        told = [event for event in told if event.seq not in self.left_out]
        stays = self._turns > max(self.dropped, self._trail)
        kept = ("message", "outcome")
        return [self.message_for(event) for event in told if stays or event.about in kept]

    def message_for(self, told: Told) -> Message:
        if told.seq in self.unsendable:
            return Message("user", _UNSENDABLE)
        return Message("user", told.text, attachments=self.transcript.state.attachments(told.attachments))

    def of_turn(self, index: int, folded: bool) -> list[Message]:
        """Only the last page is sent whole, and with it what the model has paged through since."""
        messages, turn = self._made(index, folded), self.transcript.turns[index]
        if self.unsendable:
            messages = _without_files(turn, messages, self.unsendable)
        if self.page is None or index > self._page_turn:
            return messages
        # What it asked to read in the very turn that brought the last page, it has not seen yet.
        paged = [item for item in turn.items if index == self._page_turn and item.end and item.end.outcome == "page"]
        stale = [item not in (self.page, *paged) and tool_results.is_page(self.transcript, item) for item in turn.items]
        first = len(messages) - len(stale)
        if index < self._trail and stale and all(stale) and not any(message.text for message in messages[:first]):
            return []
        marks = self._made(index, True)[first:] if any(stale) else messages[first:]
        return messages[:first] + [a if old else b for old, a, b in zip(stale, marks, messages[first:], strict=True)]

    def _made(self, index: int, folded: bool) -> list[Message]:
        """Made once, so that a fold costs little, and a provider's adapter can keep its translation."""
        made: dict[int, list[Message]] = self.transcript.state.derived.setdefault((Message, folded), {})
        if index not in made:
            turn = self.transcript.turns[index]
            made[index] = _folded(turn, self._made(index, False)) if folded else self._make(turn)
        return made[index]

    def _make(self, turn: Turn) -> list[Message]:
        """A call and its result are made together, so they stay or go together."""
        messages, answered = list(follow_ups(turn.attempts, {})), turn.answered
        if answered.outcome == "ok":
            said = answered.value if answered.has_value else answered.text or ""
            calls = tuple(item.call for item in turn.items)
            text = said if isinstance(said, str) else dumps(said)
            messages.append(Message("model", text, calls, opaque=answered.opaque))
        return messages + [tool_results.message_for(self.transcript, item, self.sizes) for item in turn.items]


def _given(state: State) -> list[CheckedAttachment]:
    """The files that came with the goal. A team's members get those of the demand and its follow-ups."""
    if state.started.role and (above := state.derived.get(ANCESTORS)):
        team: State = above[0].state
        return team.attachments([one for event in team.events for one in event.attachments])
    return state.attachments(state.started.attachments)


def _history(given: ChatInput) -> list[Message]:
    """The roles take turns and the person begins, as some providers demand."""
    earlier = given.history[given.unsent :]
    messages = [
        Message("user" if role == "user" else "model", "\n\n".join(text for _, text in said))
        for role, said in groupby(earlier, itemgetter(0))
    ]
    return [Message("user", _BEGINS), *messages] if messages and earlier[0][0] != "user" else messages


def _without_files(turn: Turn, messages: list[Message], unsendable: Collection[int]) -> list[Message]:
    refused = [item.call for item in turn.items if item.end and item.end.seq in unsendable]
    return [
        Message("tool", f"{one.text}\n{_NO_FILES}", answers=one.answers)
        if one.answers in refused and (one.attachments or one.image)
        else one
        for one in messages
    ]


def _folded(turn: Turn, whole: list[Message]) -> list[Message]:
    first = len(whole) - len(turn.items)
    marks = [Message("tool", tool_results.folded(item), answers=item.call) for item in turn.items]
    return whole[:first] + [a if a.size < b.size else b for a, b in zip(marks, whole[first:], strict=True)]


async def fit(run: Run, config: AgentConfig, resources: AgentResources, transcript: Transcript) -> ContextWindow | Stop:
    """The messages to send. A fold goes on record, so that a resumed run sends what a live one would."""
    limits = {name: await run.kernel.token_limits(name) for name in resources.models}
    fixed = resources.size + facts_for(run.kernel.config, run.state).size
    room, most = (size - fixed for size in _room(limits.values(), transcript.too_long, _is_capped(run, config)))
    window = run.state.derived.get(ContextWindow)
    basis = transcript, transcript.page, transcript.left_out, transcript.unsendable
    if window is None or (window.transcript, window.page, window.left_out, window.unsendable) != basis:
        folded, dropped = (transcript.folded.results, transcript.folded.turns) if transcript.folded else (0, 0)
        browser, chars = run.kernel.config.browser, _result_chars(config, resources, room)
        sizes = tool_results.Sizes(chars, browser.page_chars if browser else chars)
        window = run.state.derived[ContextWindow] = ContextWindow(transcript, sizes, folded, dropped)
    assert isinstance(window, ContextWindow)
    if window.follow().size <= room:
        return window
    smaller = _fold(window, room * AFTER_A_FOLD)
    if smaller.size > most and transcript.turns and len(transcript.turns[-1].items) > 1:
        # Results that do not fit together can still be opened one at a time.
        smaller = ContextWindow(transcript, window.sizes, len(transcript.turns), smaller.dropped).follow()
    if smaller.size > most:
        name = min(limits, key=lambda name: limits[name].window)
        whose = "The context window" if transcript.too_long else "context_tokens"
        reason = f"{whose} of {name} leaves too little room for the goal, the tools and the last turn: "
        return Stop("limit", f"{reason}{window_advice(name, run.kernel.config.models[name])}.", cause="context")
    if (smaller.folded, smaller.dropped) == (window.folded, window.dropped):
        return window
    run.record(Folded(results=smaller.folded, turns=smaller.dropped))
    run.state.derived[ContextWindow] = smaller
    return smaller


def _result_chars(config: AgentConfig, resources: AgentResources, room: int) -> int:
    """Unless it is set, an agent with the workspace gets a source file at once, if its window has room for several."""
    if "result_chars" in config.model_fields_set or all(t.toolset != WORKSPACE for t in resources.tools.values()):
        return config.result_chars
    return max(config.result_chars, min(CODE_CHARS, room // 5))


def _is_capped(run: Run, config: AgentConfig) -> bool:
    caps = (config.limits, *budget.limits_above(run))
    return any(budget.is_capped(run.kernel.config, one) or getattr(one, "tokens", None) for one in caps)


def _room(models: Collection[TokenLimits], too_long: int | None, capped: bool) -> tuple[int, int]:
    """The bytes of a prompt past which it is folded, and past which it is not sent. Only the answer shrinks between.

    Under a cap, the history does not grow into a listed window that is larger than usual, as every step pays for it.
    """
    filled = [(m, min(m.window, USUAL_WINDOW) if capped and m.window_is_listed else m.window) for m in models]
    roomy = min(window - model.within(window // 4) for model, window in filled) * BYTES_A_TOKEN
    most = min(max(m.window, USUAL_WINDOW * m.window_is_listed) - m.least_output for m in models) * BYTES_A_TOKEN
    return (min(roomy, int(too_long * AFTER_A_REFUSAL)), min(most, too_long - 1)) if too_long else (roomy, most)


def _fold(window: ContextWindow, target: float) -> ContextWindow:
    """Fold the oldest results, then leave out the oldest turns. The last turn is left as it is."""
    turns, size, folded, dropped = window.transcript.turns, window.size, window.folded, window.dropped

    def size_of(index: int, is_folded: bool) -> int:
        said = map(window.message_for, turns[index].told if window.transcript.state.is_chat else ())
        return sum(message.size for message in (*window.of_turn(index, is_folded), *said))

    # Marks may take up half of what stays, and whole results the other half.
    marks = sum(size_of(index, True) for index in range(dropped, folded))
    while size > target and folded < len(turns) - 1:
        marks += (mark := size_of(folded, True))
        size -= size_of(folded, False) - mark
        folded += 1
        while marks > target / 2 and size > target:
            marks -= (gone := size_of(dropped, True))
            size, dropped = size - gone, dropped + 1
    while size > target and dropped < min(folded, len(turns) - 1):
        size, dropped = size - size_of(dropped, True), dropped + 1
    return ContextWindow(window.transcript, window.sizes, folded, dropped).follow()
