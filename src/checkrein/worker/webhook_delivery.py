"""Sending one webhook's messages from the outbox. Any number of processes may do so at once."""

import asyncio
import logging
import time
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from checkrein.core.clock import format_duration
from checkrein.journal import outbox
from checkrein.journal.outbox import OutboxMessage
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.webhook_request import WebhookEndpoint

if TYPE_CHECKING:
    from httpx2 import AsyncHTTPTransport

AT_ONCE = 8
TIMEOUT, CLAIMED_FOR = 15, 60
PAUSES = (5, 30, 120, 600, 1800, 7200, 18000, 36000, 72000, 86400)
"""Seconds before each further attempt."""
LOG = logging.getLogger("checkrein")


class FailedDelivery(NamedTuple):
    """Why a receiver did not take a message."""

    problem: str
    retry_after: int = 0


async def send_due(kernel: Kernel, name: str) -> None:
    """Until nothing is due, or the receiver takes none of a batch."""
    endpoint, clock = WebhookEndpoint(kernel.config.webhooks[name], kernel.secrets), kernel.clock

    async def claim() -> list[OutboxMessage]:
        async with kernel.transaction() as tx:
            return outbox.claim(tx, name, clock.stamp(), clock.stamp(timedelta(seconds=CLAIMED_FOR)), AT_ONCE)

    if not await kernel.query(outbox.count_due, name, clock.stamp()) or not (batch := await claim()):
        return
    async with await asyncio.to_thread(_transport, endpoint.url) as transport:
        while batch:
            misses = await asyncio.gather(*(_post(transport, endpoint, message) for message in batch))
            async with kernel.transaction() as tx:
                outbox.settle(tx, {sent: _next(kernel, sent, miss) for sent, miss in zip(batch, misses, strict=True)})
            batch = [] if all(misses) else await claim()


def _transport(url: str) -> "AsyncHTTPTransport":
    """Not a client, which would log the address. A transport also follows no redirect and keeps no cookie."""
    from urllib.request import getproxies, proxy_bypass

    from httpx2 import AsyncHTTPTransport

    parts = urlsplit(url)
    return AsyncHTTPTransport(proxy=None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme))


async def _post(
    transport: "AsyncHTTPTransport", endpoint: WebhookEndpoint, message: OutboxMessage
) -> FailedDelivery | None:
    from httpx2 import Request

    try:
        # The receiver holds the time against its own clock, so it is the real one.
        headers, body = endpoint.request(message, int(time.time()))
        async with asyncio.timeout(TIMEOUT):
            response = await transport.handle_async_request(
                Request("POST", endpoint.url, headers=headers, content=body)
            )
            await response.aclose()
    except TimeoutError:
        return FailedDelivery(f"no answer came within {TIMEOUT}s")
    except Exception as error:
        # Its words could quote a part of the address, which the scrub would not know.
        return FailedDelivery(f"it could not be posted ({type(error).__name__})")
    if response.is_success:
        return None
    asked = response.headers.get("retry-after", "")
    wait = min(int(asked[:9]), PAUSES[-1]) if asked.isascii() and asked.isdigit() else 0
    redirect = ", and no redirect is followed" if 300 <= response.status_code < 400 else ""
    return FailedDelivery(f"the answer was {response.status_code}{redirect}", wait)


def _next(kernel: Kernel, message: OutboxMessage, miss: FailedDelivery | None) -> str | None:
    """When to try again, if at all."""
    if miss is None:
        return None
    about = f"webhooks.{message.webhook}: {message.id}"
    if message.attempts >= len(PAUSES):
        LOG.error("%s is given up after %d attempts: %s", about, message.attempts + 1, miss.problem)
        return None
    pause = timedelta(seconds=max(PAUSES[message.attempts], miss.retry_after))
    LOG.warning("%s is sent again in %s: %s", about, format_duration(pause), miss.problem)
    return kernel.clock.stamp(pause)
