"""While a login's handler runs, nothing can be typed on another origin than the login's."""

import json
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from playwright.async_api import BrowserContext, ConsoleMessage, Error

# It runs before any script of a page, so its listeners are the first, and no other hears what they stop.
_LOCK = """signal => {
  const here = self.origin, tell = console.debug;
  let only = null;
  addEventListener(signal, event => { only = event.detail; }, true);
  for (const kind of ["keydown", "keypress", "keyup", "beforeinput", "textInput", "paste"])
    addEventListener(kind, event => {
      if (!only || only === here) return;
      event.preventDefault();
      event.stopImmediatePropagation();
      // The key that sent a form can come up on the next page.
      if (kind !== "keyup") tell(signal);
    }, true);
}"""
_TURN = "([signal, origin]) => { dispatchEvent(new CustomEvent(signal, { detail: origin })); }"


class KeyboardLock:
    """Blocks typing on other origins while a login's handler runs."""

    def __init__(self) -> None:
        self._signal = secrets.token_hex(16)

    async def fit(self, context: BrowserContext) -> None:
        await context.add_init_script(f"({_LOCK})({json.dumps(self._signal)})")

    @asynccontextmanager
    async def only_on(self, context: BrowserContext, origin: str, strayed: Callable[[], None]) -> AsyncIterator[None]:
        def heard(message: ConsoleMessage) -> None:
            if message.text == self._signal:
                strayed()

        context.on("console", heard)
        try:
            async with await context.add_init_script(f"({_TURN})({json.dumps([self._signal, origin])})"):
                await self._turn(context, origin)
                yield
        finally:
            await self._turn(context, None)
            context.remove_listener("console", heard)

    async def _turn(self, context: BrowserContext, origin: str | None) -> None:
        # A frame with no address has no document yet, and would be waited for.
        for frame in [frame for page in context.pages for frame in page.frames if frame.url]:
            with suppress(Error):  # Its document has gone, and the next one is born as it should be.
                await frame.evaluate(_TURN, [self._signal, origin])
