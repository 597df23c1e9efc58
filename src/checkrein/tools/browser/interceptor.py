"""Pauses each request that could change something, and lets it leave only once it has been ruled on.

It listens to the whole browser, since Playwright's routes miss redirects and some workers' requests.
"""

import asyncio
import re
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from urllib.parse import urlsplit

from playwright.async_api import CDPSession, Error

from checkrein.config.browser import origin_of
from checkrein.core.events import EffectResult
from checkrein.tools.browser import addresses
from checkrein.tools.browser.request_fields import MOST_BYTES, ParsedRequest
from checkrein.tools.browser.view import BrowserView
from checkrein.tools.toolset import OutgoingRequest, RequestGate

T = TypeVar("T")
MOST_REPLY_BYTES = 4096
_KINDS = ("Document", "XHR", "Fetch", "EventSource", "Ping", "CSPViolationReport", "Other")
"""The rest are pictures, styles, fonts, media and scripts, which can only be fetched with GET."""
_SAFE = ("GET", "HEAD", "OPTIONS")
_CHATTER = 2
"""A request that a page has sent this often by itself is a heartbeat, also when it falls into a call."""


class CallSource(Protocol):
    """What is kept of the current call when one of its requests is held."""

    async def held_picture(self, *, navigation: bool) -> dict[str, Any]: ...

    def held_place(self, suspended: dict[str, Any]) -> dict[str, Any]: ...


@dataclass
class CallRequests:
    """What one call has set off."""

    seen: dict[str, Any]
    """The page and the control."""
    acts: bool = False
    """Whether it works a control. Otherwise only a navigation can be its doing."""
    resumed: bool = False
    sent_before: list[dict[str, Any]] = field(default_factory=list)
    """What it had sent when it was suspended in another browser."""
    sent: list[dict[str, Any]] = field(default_factory=list)
    """The `mark` of each recorded request that left and, once known, the site's reply."""
    refused: bool = False
    held: bool = False
    loaded: set[str] = field(default_factory=set)
    """The frames that it has sent to a new page, which then sends what it likes."""

    @property
    def changed_the_page(self) -> bool:
        """Whether the page may look different when it is loaded again. No page hears the reply to a beacon."""
        return bool(self.loaded) or not all(one.get("beacon") for one in self.sent)


class Interceptor:
    """Stands between one browser and the sites that it can reach."""

    def __init__(
        self, devtools: CDPSession, gate: RequestGate, view: BrowserView, calls: CallSource, blind: Callable[[str], str]
    ) -> None:
        self._devtools, self._gate, self._view, self._calls, self._blind = devtools, gate, view, calls, blind
        self.uploads: dict[str, str] = {}
        self._call: CallRequests | None = None
        self._silent = self._closed = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._awaited: set[asyncio.Future[None]] = set()
        self._replies: dict[str, asyncio.Future[dict[str, Any] | None]] = {}
        self._holding = asyncio.Event()
        self._unprompted: Counter[str] = Counter()
        self._prompted: set[str] = set()
        self._turned_back: set[tuple[str, str]] = set()

    async def start(self) -> None:
        self._devtools.on("Fetch.requestPaused", self._paused)
        await self._devtools.send("Fetch.enable", {"patterns": [{"resourceType": kind} for kind in _KINDS]})

    async def close(self) -> None:
        """From here on nothing leaves. What has no reply yet is recorded as of unknown outcome."""
        self._closed = True
        for reply in self._replies.values():
            if not reply.done():
                reply.set_result(None)
        while self._tasks:
            await asyncio.wait(self._tasks)

    @contextmanager
    def during(self, call: CallRequests) -> Iterator[None]:
        self._call = call
        try:
            yield
        finally:
            self._call = None

    @contextmanager
    def sending_nothing(self) -> Iterator[None]:
        """For steps that are made a second time."""
        self._silent = True
        try:
            yield
        finally:
            self._silent = False

    async def between_holds(self, read: Callable[[], Awaitable[T]]) -> T:
        """A page cannot be read while its navigation is held, and changes afterwards. So a hold starts `read` over."""
        while True:
            await self._ruled()
            self._holding.clear()
            reading, holding = asyncio.ensure_future(read()), asyncio.ensure_future(self._holding.wait())
            try:
                await asyncio.wait([reading, holding], return_when=asyncio.FIRST_COMPLETED)
                if not holding.done():
                    await self._ruled()
                if not self._holding.is_set():
                    return reading.result()
            finally:
                for task in (reading, holding):
                    task.cancel()
                await asyncio.gather(reading, holding, return_exceptions=True)

    async def _ruled(self) -> None:
        while self._awaited:
            await asyncio.wait(self._awaited)

    def _paused(self, event: dict[str, Any]) -> None:
        call, done = self._call, asyncio.get_running_loop().create_future()
        if "responseStatusCode" in event or "responseErrorReason" in event:
            work = self._replied(event)
        else:
            if call and (call.acts or event["resourceType"] == "Document"):
                self._awaited.add(done)
            work = self._decide(event, call, done)
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _decide(self, event: dict[str, Any], call: CallRequests | None, ruled: asyncio.Future[None]) -> None:
        settled = False
        try:
            settled = not self._closed and await self._let_go(event, call, ruled)
        finally:
            if not settled:
                # This reason leaves the page where it is, with what was entered in it.
                await self._tell("failRequest", event, errorReason="Aborted")
            self._no_longer_await(ruled)

    def _no_longer_await(self, ruled: asyncio.Future[None]) -> None:
        if ruled in self._awaited:
            self._awaited.remove(ruled)
            ruled.set_result(None)

    async def _let_go(self, event: dict[str, Any], call: CallRequests | None, ruled: asyncio.Future[None]) -> bool:
        """False if the request is to be aborted."""
        view, navigation, silent = self._view, event["resourceType"] == "Document", self._silent
        # The origin filter refuses other origins, so nobody is asked about those.
        outside = origin_of(event["request"]["url"]) not in view.config.origins
        if outside or await view.logins.is_signing_in(navigation=navigation):
            return await self._tell("continueRequest", event)
        if sum(len(entry.get("bytes", "")) for entry in event["request"].get("postDataEntries", ())) > MOST_BYTES // 16:
            request = await asyncio.to_thread(ParsedRequest, event["request"], self.uploads)
        else:
            request = ParsedRequest(event["request"], self.uploads)
        mark = self._blind(request.identity())
        call = call if self._is_prompted(event, request, mark, call) else None
        fields, repeated = request.fields(view.mask)
        args: dict[str, Any] = {"method": request.method, "url": view.mask(addresses.plain(request.url))}
        args |= {"fields": fields} if request.readable else {}
        # What merely loads the page that a control led to is not that control's request.
        direct = call and "element" in call.seen and not (request.method in _SAFE and call.loaded)
        seen: dict[str, Any] = {"element": call.seen["element"]} if call and direct else {}
        seen |= {"url": view.address(), "mark": mark, "repeated": repeated * request.readable}
        seen |= {"in_query": request.only_in_query(view.mask)}
        named = f"{request.method} {args['url'][:300]}"

        if request.method in _SAFE and await self._gate.passes(args, seen):
            self._note_navigation(event, call)
            return await self._tell("continueRequest", event)
        if call and (earlier := next((one for one in call.sent_before if one["mark"] == mark), None)):
            call.sent_before.remove(earlier)
            call.sent.append(earlier)
            return await self._repeat_reply(event, earlier, named)
        kind = request.method, urlsplit(request.url).path
        if silent or (not call and kind in self._turned_back and not await self._gate.passes(args, seen)):
            view.tabs.refused("", navigation=navigation)
            return False

        def suspended() -> dict[str, Any]:
            assert call is not None
            call.held = True
            self._holding.set()
            form = request.form(view.mask) if navigation else None
            return self._calls.held_place({"seen": call.seen, "sent": list(call.sent), "form": form})

        async def preview() -> dict[str, Any]:
            shown = {key: seen[key] for key in ("url", "element") if key in seen}
            return shown | await self._calls.held_picture(navigation=navigation)

        async def deliver() -> EffectResult:
            self._note_navigation(event, call)
            # A call waits for the reply to what a person approved, but not for a long poll.
            patience = view.timeout if call and (call.held or call.resumed) else 0
            asyncio.get_running_loop().call_later(patience, self._no_longer_await, ruled)
            return await self._deliver(event, mark, call, named)

        wait = view.config.approval_wait
        if stop := await self._gate.send(OutgoingRequest(args, seen, bool(call), wait, preview, suspended, deliver)):
            view.tabs.refused(f"The request {named} was not sent. {stop.reason}", navigation=navigation)
            if call:
                call.refused = True
            else:
                self._turned_back.add(kind)
        return stop is None

    def _is_prompted(self, event: dict[str, Any], request: ParsedRequest, mark: str, call: CallRequests | None) -> bool:
        """Whether the call set it off, and the page did not send it of its own accord."""
        if event["resourceType"] == "Document":
            return call is not None
        if request.method in _SAFE and event["resourceType"] == "Other":
            return False
        shape = self._blind(urlsplit(request.url).path + re.sub(r"\d+", "", request.identity()))
        if call and call.acts and event["frameId"] not in call.loaded and self._unprompted[shape] < _CHATTER:
            self._prompted.add(mark)
            return True
        self._unprompted[shape] += mark not in self._prompted
        return False

    def _note_navigation(self, event: dict[str, Any], call: CallRequests | None) -> None:
        if event["resourceType"] == "Document" and call:
            call.loaded.add(event["frameId"])
            self._unprompted.clear()

    async def _deliver(self, event: dict[str, Any], mark: str, call: CallRequests | None, named: str) -> EffectResult:
        if self._closed:
            await self._tell("failRequest", event, errorReason="Aborted")
            return EffectResult(outcome="failed", problem=f"{named} was not sent, since the browser was closing")
        sent = {"mark": mark, "beacon": event["resourceType"] == "Ping"}
        if call:
            call.sent.append(sent)
        awaited = self._replies[event["requestId"]] = asyncio.get_running_loop().create_future()
        try:
            if not await self._tell("continueRequest", event, interceptResponse=True):
                return EffectResult(outcome="timeout", problem=f"{named} was given up by its page, or the browser died")
            reply = await awaited
        finally:
            del self._replies[event["requestId"]]
        if reply is None:
            return EffectResult(outcome="timeout", problem=f"{named} got no reply, and may have taken effect")
        sent |= reply
        return EffectResult(outcome="ok", value=f"{named}: status {reply['status']}")

    async def _replied(self, event: dict[str, Any]) -> None:
        reply = None
        if status := event.get("responseStatusCode"):
            headers = {one["name"].lower(): one["value"] for one in event.get("responseHeaders", ())}
            kept = {name: self._view.mask(headers[name]) for name in ("content-type", "location") if name in headers}
            reply = {"status": status, "headers": kept}
            length = headers.get("content-length", "")
            if "location" in headers or status == 204:
                reply["body"] = ""
            elif event["resourceType"] != "Document" and length.isdecimal() and int(length) <= MOST_REPLY_BYTES:
                with suppress(Error, ValueError):
                    got = await self._devtools.send("Fetch.getResponseBody", {"requestId": event["requestId"]})
                    reply["body"] = self._view.mask(
                        b64decode(got["body"]).decode() if got["base64Encoded"] else got["body"]
                    )
        if (awaited := self._replies.get(event["requestId"])) and not awaited.done():
            awaited.set_result(reply)
        await self._tell("continueRequest", event)

    async def _repeat_reply(self, event: dict[str, Any], earlier: dict[str, Any], named: str) -> bool:
        """The page gets the reply that the site gave then, so that it goes on to the request that was held."""
        if "body" not in earlier:
            self._view.tabs.refused(f"{named} had been sent before, and was not sent again.", navigation=True)
            return False
        headers = [{"name": name, "value": value} for name, value in earlier["headers"].items()]
        body = b64encode(earlier["body"].encode()).decode()
        return await self._tell(
            "fulfillRequest", event, responseCode=earlier["status"], responseHeaders=headers, body=body
        )

    async def _tell(self, what: str, event: dict[str, Any], **more: Any) -> bool:
        """False if the request has gone, with its page or its browser."""
        with suppress(Exception):  # A dead driver's error is a bare Exception.
            await self._devtools.send(f"Fetch.{what}", {"requestId": event["requestId"], **more})
            return True
        return False
