"""Streams new journal entries as server-sent events with no content."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from checkrein.console.access import Viewer, Visitor, kernel_of, read_database, visitor_of
from checkrein.console.api.routing import routes
from checkrein.journal import feed

POLL_EVERY, HEARTBEAT_EVERY = 0.2, 15
"""In seconds. A proxy closes a connection that stays silent."""
MOUNTED_FOR = 20
"""Seconds after which a stream ends in a host's server, whose shutdown would otherwise wait for it for ever."""
_SENT_FACTS = ("status", "approval")

router = routes("reading")


@router.get("/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def events(
    request: Request,
    who: Viewer,
    after: Annotated[int | None, Query(ge=0, description="An event's id, or 0 for all. By default, from now.")] = None,
    last: Annotated[int | None, Header(alias="Last-Event-ID", ge=0, description="It overrides `after`.")] = None,
) -> Response:
    """Each event's `run`, `name`, `seq`, `at` and `kind`, and its `status` or `approval` where it has one."""
    end = await read_database(request, feed.end)
    place = next(place for place in (last, after, end) if place is not None)
    stream = _follow(request, who, min(place, end))
    return StreamingResponse(stream, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


async def _follow(request: Request, who: Visitor, place: int) -> AsyncIterator[str]:
    database, last_sent = kernel_of(request).journal.database, time.monotonic()
    ends = math.inf if request.app.state.own_server else last_sent + MOUNTED_FOR
    # With an id from the start, a client that is cut off before any event misses none.
    yield f"retry: 1000\nid: {place}\n\n"
    while not request.app.state.closing:
        entries, reached = await asyncio.to_thread(feed.since, database, place, who.actor.tenant)
        if entries or time.monotonic() - last_sent > HEARTBEAT_EVERY:
            # Asked after the read, so that nothing committed after a revocation is sent.
            if await visitor_of(request) != who:
                return
            yield "".join(map(_frame, entries)) or ":\n\n"
            last_sent = time.monotonic()
        await asyncio.sleep(0 if reached - place == feed.AT_ONCE else POLL_EVERY)
        place = reached
        if time.monotonic() > ends:
            break
    yield f"id: {place}\n\n"


def _frame(entry: feed.FeedEntry) -> str:
    facts = json.loads(entry.facts)
    data = {"run": entry.run, "name": entry.name, "seq": entry.seq, "at": entry.at, "kind": entry.kind}
    return f"id: {entry.place}\ndata: {json.dumps(data | {key: facts[key] for key in _SENT_FACTS if key in facts})}\n\n"
