"""Between a client and a server: a call is ruled on, a listing is vetted, and the rest passes as it is."""

import asyncio
from collections.abc import Callable, Coroutine
from itertools import count
from typing import Any
from uuid import uuid4

from checkrein.config.tools import Context, ToolError
from checkrein.core.actors import Actor
from checkrein.core.errors import CheckreinError, ConfigError, hint
from checkrein.core.events import EffectResult
from checkrein.core.values import canonical, quote
from checkrein.flows.guard.approvals import Verdict
from checkrein.flows.guard.caller import ToolCaller, format_no_result
from checkrein.flows.guard.session import GuardSession
from checkrein.flows.project import Project
from checkrein.hosts.mcp import messages
from checkrein.hosts.mcp.catalog import Catalog
from checkrein.hosts.mcp.messages import CALL, CANCELLED, LIST, LIST_CHANGED, Doubtful, Id, Message, failure, part
from checkrein.tools.mcp import MOST_PAGES, is_lost

_OF_A_CALL = ("name", "arguments")
_OF_A_CLIENT = [messages.OF_THE_PROTOCOL + key for key in ("protocolVersion", "clientInfo", "clientCapabilities")]


class McpProxy:
    """One connection between an MCP client and a server, with a guard's session of its own."""

    to_server: Callable[[Message], None]

    def __init__(
        self, project: Project, server: str, actor: Actor, write: Callable[[bytes], None], say: Callable[[str], None]
    ) -> None:
        self._server, self._config, self._write, self._say = server, project.kernel.config.mcp[server], write, say
        self._secrets, self._id = project.kernel.secrets, uuid4().hex
        session = GuardSession(project.kernel, project.guard, f"mcp:{server}", None, actor)
        self._caller, self._catalog = (
            ToolCaller(session, defers_reads=True),
            Catalog(project, session, server, self.note),
        )
        self._listing, self._numbers = asyncio.Lock(), count(1)
        self._sent: dict[Id, asyncio.Future[Message] | None] = {}
        """What the server has yet to answer. With no future, the answer goes straight to the client."""
        self._rounds: dict[str, str] = {}
        """The approval of each call that the server has sent back for more input."""
        self._dropped: set[Id] = set()
        self._tasks: dict[Id, asyncio.Task[None]] = {}
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def from_client(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            message = messages.read(line)
        except Doubtful as doubt:
            why = f"checkrein did not pass a message on: {doubt}"
            self.note(why)
            if doubt.answers:
                self.to_server(failure(doubt.id, doubt.code, self._secrets.scrub(why)))
            else:
                self._to_client(failure(doubt.id, doubt.code, why))
            return
        method, id = message.get("method"), message.get("id")
        if method is None or id is None:
            if method != CANCELLED or self.cancel(part(message, "params").get("requestId")):
                self._pass_on(message)
        elif id in self._sent or id in self._tasks:
            self._to_client(failure(None, messages.INVALID_REQUEST, f"the id {quote(id)} is in use"))
        elif method in (CALL, LIST):
            job = self._answer(id, self._call(message) if method == CALL else self._list(message))
            self._tasks[id] = task = asyncio.create_task(job)
            task.add_done_callback(lambda _: self._finished(id))
        else:
            self._sent[id] = None
            self._pass_on(message)

    def from_server(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            message = messages.read(line)
        except Doubtful as doubt:
            self.note(f"a line from the server was not passed on: {doubt}")
            if doubt.answers and doubt.id in self._sent:
                self._lose(doubt.id, f"the server's answer cannot be used: {doubt}")
            return
        if "method" in message:
            self._catalog.stale |= message["method"] == LIST_CHANGED
            self._to_client(message)
        # A client could take an answer with another id, such as "1" for 1, for that to a listing.
        elif messages.is_id(id := message.get("id")) and id in self._sent:
            if (waiting := self._sent.pop(id)) is None:
                self._to_client(message)
            elif not waiting.done():
                waiting.set_result(message)
        elif id is None and "error" in message:
            self._to_client(message)

    def server_ended(self, why: str) -> None:
        if not self.ended.done():
            self.ended.set_result(said := f'the server "{self._server}" gave no answer: {why}')
            for id in [*self._sent, *self._tasks.keys() - self._sent.keys()]:
                self._lose(id, said)

    def cancel(self, id: Any) -> bool:
        """Give up a request of the client's. Returns whether the server has it."""
        if not messages.is_id(id):
            return False
        sent = id in self._sent
        if id in self._tasks:
            self._dropped.add(id)
            self._lose(id, "the client cancelled it")
        self._sent.pop(id, None)
        return sent

    async def finish(self, grace: float) -> None:
        """Give the requests under way this many seconds, cancel the rest, and put it all on record."""
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=grace)
        for id in list(self._tasks):
            if self.cancel(id):
                self._pass_on(messages.cancellation(id))
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await self._caller.session.save()

    def note(self, text: str) -> None:
        self._say(self._secrets.scrub(text))

    def schema_of(self, tool: str) -> Any:
        return self._catalog.listed.get(tool, {}).get("inputSchema", {})

    def _lose(self, id: Id, why: str) -> None:
        """End a request that will have no answer. One that was sent ends by itself, and so goes on record."""
        if waiting := self._sent.pop(id, None):
            if not waiting.done():
                waiting.set_exception(TimeoutError(why))
            return
        if task := self._tasks.get(id):
            # Its answer may be in already, and it must get its turn to record that.
            asyncio.get_running_loop().call_soon(self._abandon, task, id, why)
        elif not str(id).startswith(self._id):
            self._to_client(failure(id, messages.CLOSED, why))

    def _abandon(self, task: asyncio.Task[None], id: Id, why: str) -> None:
        if task.cancel():
            self._reply(id, failure(id, messages.CLOSED, why))

    def _pass_on(self, message: Message) -> None:
        try:
            if self.ended.done():
                raise ValueError(self.ended.result())
            self.to_server(message)
        except ValueError as error:
            if "method" in message and "id" in message:
                self._lose(message["id"], f"it was not sent: {str(error).splitlines()[0]}")

    def _to_client(self, message: Message) -> None:
        if self._secrets.active:
            message = {key: it if key in ("id", "jsonrpc") else self._secrets.scrub(it) for key, it in message.items()}
        self._write(messages.line_of(message))

    def _reply(self, id: Id, message: Message) -> None:
        if id not in self._dropped:
            self._to_client(message)

    def _finished(self, id: Id) -> None:
        del self._tasks[id]
        self._dropped.discard(id)

    async def _answer(self, id: Id, job: Coroutine[Any, Any, Message]) -> None:
        try:
            answer = await job
        except Exception as error:
            said = str(error) if isinstance(error, CheckreinError | TimeoutError) else repr(error)
            answer = failure(id, messages.INTERNAL_ERROR, f"checkrein: {said}")
        self._reply(id, answer)

    async def _ask(self, request: Message) -> Message:
        """Raises TimeoutError where no answer will come."""
        waiting: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._sent[id := request["id"]] = waiting
        self._pass_on(request)
        try:
            return await waiting
        except asyncio.CancelledError:
            self._sent.pop(id, None)
            self._pass_on(messages.cancellation(id))
            raise

    async def _learn(self, occasion: Message) -> None:
        """Ask for every page of tools, in the name of the client whose request made that necessary."""
        meta = {key: it for key, it in part(occasion.get("params"), "_meta").items() if key in _OF_A_CLIENT}
        params: dict[str, Any] = {"_meta": meta} if meta else {}
        async with self._listing:
            if not self._catalog.stale:
                return
            self._catalog.stale = False
            try:
                await self._catalog.learn(self._secrets.scrub(await self._pages(params)))
            except BaseException:
                self._catalog.stale = True
                raise

    async def _pages(self, params: dict[str, Any]) -> list[Any]:
        entries: list[Any] = []
        try:
            async with asyncio.timeout(self._config.start_timeout.total_seconds()):
                for _ in range(MOST_PAGES):
                    id = f"{self._id}-{next(self._numbers)}"
                    answer = await self._ask({"jsonrpc": "2.0", "id": id, "method": LIST, "params": params})
                    if not isinstance(page := part(answer, "result").get("tools"), list):
                        raise ConfigError(f"the server lists no tools: {part(answer, 'error').get('message', '')}")
                    entries += page
                    if not (cursor := answer["result"].get("nextCursor")):
                        return entries
                    params = params | {"cursor": cursor}
        except TimeoutError as error:
            raise TimeoutError(str(error) or "the server did not list its tools in time (start_timeout)") from None
        raise ConfigError(f"the server's list of tools has more than {MOST_PAGES:,} pages")

    async def _list(self, request: Message) -> Message:
        answer = self._secrets.scrub(await self._ask(request)) | {"id": request["id"]}
        if "result" in answer:
            self._catalog.stale |= not part(request, "params").get("cursor")
            await self._learn(request)
            result = part(answer, "result")
            answer["result"] = result | {"tools": await self._catalog.shown(result.get("tools"))}
            if self._catalog.changed and "ttlMs" in result:
                answer["result"]["ttlMs"] = 0
        return answer  # type: ignore[no-any-return]

    async def _call(self, request: Message) -> Message:
        params, catalog, deadline = part(request, "params"), self._catalog, self._caller.deadline()
        name, written = params.get("name"), {} if params.get("arguments") is None else params["arguments"]
        why = messages.lookalike(params, _OF_A_CALL)
        if why or not isinstance(name, str) or not isinstance(written, dict):
            return failure(request["id"], messages.INVALID_PARAMS, why or "give a name, and arguments as an object")
        catalog.stale |= name not in catalog.listed
        if catalog.stale or self._listing.locked():
            await self._learn(request)
        full = f"{self._server}.{name[:128]}"
        if name in catalog.changed and (hold := await self._accepted(request, name, deadline)):
            await self._caller.refuse(full, written, hold.reason)
            return messages.refusal(request, format_no_result(full, hold))
        if (tool := catalog.tools.get(name)) is None:
            why = "its schema cannot be used" if name in catalog.listed else None
            why = why or f"the server has no such tool; {hint(name[:80], catalog.tools)}"
        elif not written.keys() <= part(tool.contract.schema, "properties").keys():
            why = messages.lookalike(written, tool.contract.fields)
        if why or tool is None:
            return messages.refusal(request, format_no_result(full, await self._caller.refuse(full, written, str(why))))
        answers: list[Message] = []

        async def effect(_context: Context, args: dict[str, Any]) -> EffectResult:
            if request["id"] in self._dropped:
                raise ToolError("the client cancelled it before it was sent")
            ruled = params | {"arguments": args} if args else params
            answers.append(answer := await self._ask(request | {"params": ruled}))
            if "result" in answer:
                failed = part(answer, "result").get("isError")
                return EffectResult(outcome="failed" if failed else "ok", value=answer["result"])
            error = part(answer, "error")
            if self._config.url and is_lost(error.get("code"), error.get("message")):
                raise TimeoutError(error.get("message"))
            return EffectResult(outcome="failed", problem=str(error.get("message")))

        def round_of(state: Any) -> str:
            return canonical([name, written, state])

        goes_on = self._rounds and ("inputResponses" in params or "requestState" in params)
        approval = self._rounds.pop(round_of(params.get("requestState")), None) if goes_on else None
        end = await self._caller.call(tool, written, effect, deadline, approval)
        if isinstance(end, Verdict) or not answers:
            return messages.refusal(request, format_no_result(full, end))
        if (result := part(answers[0], "result")).get("resultType") == "input_required" and end.approval:
            self._rounds[round_of(result.get("requestState"))] = end.approval
        return answers[0]

    async def _accepted(self, request: Message, name: str, deadline: float) -> Verdict | None:
        """Wait for a person's word on a changed tool. Returns what still holds it."""
        while name in self._catalog.changed:
            if hold := await self._catalog.pins.review(self._catalog.listed[name]):
                if not (hold.approval and await self._caller.answered(hold.approval, deadline)):
                    return hold
                continue
            self._catalog.stale = True
            await self._learn(request)
            if not messages.revision_of(request):
                self._to_client({"jsonrpc": "2.0", "method": LIST_CHANGED})
        return None
