"""What an integration asks of the harness: make a tool call, send a model request, check an answer."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic_core import to_jsonable_python

from checkrein.config.tools import ToolError
from checkrein.core.errors import Conflict, format_error
from checkrein.core.events import Acted, EffectResult, ResultSource
from checkrein.core.values import dumps, to_text
from checkrein.flows.guard.approvals import Verdict
from checkrein.flows.guard.caller import format_no_result
from checkrein.flows.guard.framework.approvals import HeldCallStarted
from checkrein.flows.guard.framework.call_index import name_of
from checkrein.flows.guard.framework.executor import Caller, Executor, Paused
from checkrein.flows.guard.framework.model_requests import FrameworkModels
from checkrein.flows.guard.framework.provenance import Conversation
from checkrein.flows.guard.framework.session import PAUSED, CallInProgress, FrameworkSession, SessionId
from checkrein.flows.guard.framework.tools import FrameworkTools, ToolCall
from checkrein.flows.guard.framework.verify import AnswerVerification
from checkrein.flows.guard.verify import StopAnswer
from checkrein.flows.project import Project
from checkrein.journal.database import WriteConflict
from checkrein.kernel.effects import result_of

T = TypeVar("T")
SESSIONS_KEPT = 128
"""An older one is read from the journal again."""

ENCLOSING: ContextVar["GuardedRequest | None"] = ContextVar("enclosing", default=None)
"""Set while a guarded tool runs, for the agents that it calls: its sub-agents."""
_LOG = logging.getLogger("checkrein.tools")
_CANNOT_PAUSE = (
    "%s waits for a person. The sub-agent that called it cannot pause, so its model was told instead. "
    'See "Sub-agents" in the manual: a tool that runs one usually needs idempotent = true.'
)


class Frameworks:
    """What all of a project's integrations share."""

    def __init__(self, project: Project) -> None:
        self.kernel, self.flow = project.kernel, project.guard
        self.tools, self.models = FrameworkTools(project), FrameworkModels(project.kernel)
        self._session = lru_cache(SESSIONS_KEPT)(lambda _loop, id: FrameworkSession(self.kernel, self.flow, id))

    def session(self, id: SessionId) -> FrameworkSession:
        """Each event loop has its own copy, and the journal keeps them in step as it does processes."""
        return self._session(asyncio.get_running_loop(), id)


class NotRun(NamedTuple):
    """A call gave no result. With an `approval`, the framework is to pause until a person answers it."""

    text: str
    """For the model."""
    approval: str | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True)
class GuardedRequest:
    """One request to a guarded agent: who asks, in which session, and with what."""

    frameworks: Frameworks
    id: SessionId
    input: dict[str, Any]
    deps: Any
    untrusted: bool
    conversation: Callable[[], Conversation]
    caller: Caller | None = None
    """For a sub-agent, the code that it runs in."""

    @property
    def nested(self) -> bool:
        return self.caller is not None

    def can_pause(self, kind: type[Executor[Any]]) -> bool:
        """A sub-agent's pause passes through the tool that it runs in, so that must be of its framework's `kind`."""
        return self.caller is None or (isinstance(self.caller, kind) and self.caller.sub_agents_can_pause)

    @property
    def session(self) -> FrameworkSession:
        return self.frameworks.session(self.id)

    def enclosing(self, caller: Caller) -> AbstractContextManager[None]:
        """Any agent that runs within the block is a sub-agent of this request."""
        return _enclosed_by(replace(self, caller=caller))

    async def _work(self, call: ToolCall) -> CallInProgress:
        tool = await self.frameworks.tools.tool_for(call)
        return CallInProgress(call, tool, self.input, self.deps, self.conversation, self.untrusted)

    async def _make(self, work: CallInProgress) -> Acted | Verdict:
        with _enclosed_by(None):
            return await self.session.make(work)

    async def must_wait(self, call: ToolCall) -> bool:
        """For a framework that has to know before it makes a call. This rules on it, and opens any approval."""
        end = await self._make(await self._work(call))
        return isinstance(end, Verdict) and end.outcome == "held"

    async def call_tool(self, call: ToolCall, executor: Executor[T]) -> T | NotRun:
        """Whatever the tool raises is recorded, and then raised to the framework."""
        work, effect = await self._work(call), _Effect(self, executor)
        work.effect = lambda _context: effect.run(work)
        end = await self._make(work)
        if effect.error is not None:
            raise effect.error
        if isinstance(end, Acted) and (effect.results or end.outcome == "ok"):
            return effect.result(work, end)
        text = format_no_result(call.name, end)
        if isinstance(end, Verdict) and end.outcome == "held":
            if self.nested and not executor.can_pause:
                _LOG.warning(_CANNOT_PAUSE, call.name)
            return NotRun(text, end.approval if executor.can_pause else None, end.reason)
        return NotRun(text + " An earlier try at this call may have taken effect." * ("may_have_run" in work.record))

    async def held_in(self, call: ToolCall) -> "GuardedRequest | None":
        """This request in the session that held a call, for a framework that keeps no session's id while paused."""
        kernel = self.frameworks.kernel
        await kernel.open()
        asked = await self.frameworks.flow.approvals.latest(kernel, self.id.actor, self.id.about(name_of(call)))
        if asked is None or asked.pruned:
            return None
        return replace(self, id=self.id._replace(id=asked.started.view(HeldCallStarted).session_id))

    async def check_answer(self, answer: Any, *, can_retry: bool) -> StopAnswer:
        """Only the outermost agent's answer is final. With a `note`, it is unverified and there is no further try."""
        flow, session = self.frameworks.flow, self.session
        if self.nested:
            return StopAnswer()
        await session.save()
        while flow.config.verify:
            with suppress(WriteConflict), _enclosed_by(None):
                async with session.locked() as run:
                    run.deps, goal = self.deps, "\n".join(self.conversation().said[-1:])
                    check = AnswerVerification(run, session, goal, self.input, _plain(answer), can_retry=can_retry)
                    verdict = await check.verify()
                    return StopAnswer() if flow.config.watch_only else verdict
        return StopAnswer()


@contextmanager
def _enclosed_by(request: GuardedRequest | None) -> Iterator[None]:
    """None while the session is locked: an agent that a look-up, a preview or a gate runs would wait for that lock."""
    token = ENCLOSING.set(request)
    try:
        yield
    finally:
        ENCLOSING.reset(token)


class _Effect(Generic[T]):
    """Runs a tool for the session, and keeps what it gave for the framework."""

    def __init__(self, request: GuardedRequest, executor: Executor[T]) -> None:
        self._request, self._executor, self._secrets = request, executor, request.frameworks.kernel.secrets
        self.results: Sequence[T] = ()
        self.error: Exception | None = None
        self._value: Any = None

    async def run(self, work: CallInProgress) -> EffectResult:
        if "invalid" in work.record:
            raise ToolError("its arguments are not valid")  # Only a guard that watches gets this far.
        written, args, executor = work.call.written, work.record["args"], self._executor
        as_written = all(args.get(name) == value for name, value in written.items()) and "edited" not in work.record
        executor.sub_agents_can_pause, executor.progress = executor.can_pause and work.tool.repeatable, work.progress
        try:
            with self._request.enclosing(executor):
                result = await executor.run(None if as_written else args, work.was_held)
        except (Conflict, ToolError):
            raise
        except Exception as error:
            self.error = executor.scrub_error(error, self._secrets) if self._secrets.active else error
            outcome, problem = executor.outcome_of(error), to_text(format_error(error))
        else:
            self.results, self._value = [result], _plain(executor.value_of(result))
            outcome = executor.outcome_of(result)
            problem = "" if outcome == "ok" else _as_text(self._value)
        finally:
            executor.sub_agents_can_pause = False
        source = ResultSource(untrusted=bool(work.tool.options.untrusted))
        if outcome == "ok":
            return result_of(self._value).including(source)
        if outcome == PAUSED:
            return EffectResult(outcome=outcome, problem="").including(source, Paused(progress=executor.progress))
        return EffectResult(outcome=outcome, problem=problem).including(source)

    def result(self, work: CallInProgress, acted: Acted) -> T:
        """The tool's own object, unless the model must read something else."""
        kept = acted.value if acted.has_value else f"The call took effect, but {acted.problem}"
        value = self._secrets.scrub(self._value) if self.results else kept
        if "edited" in work.record and acted.outcome != PAUSED:
            note = f"A person changed the arguments to {dumps(work.record['args'])}; do not ask for yours again."
            value = f"{note}\n{_as_text(value)}"
        if self.results and value == self._value:
            return self.results[0]
        return self._executor.with_value(self.results[0] if self.results else None, value)


def _plain(value: Any) -> Any:
    if type(value) is str:
        return value
    return to_jsonable_python(value, by_alias=True, bytes_mode="base64", inf_nan_mode="null", fallback=str)


def _as_text(value: Any) -> str:
    return to_text(value if isinstance(value, str) else dumps(value))
