"""Models behind a provider's API. Nothing heavy is imported until one is prepared or priced."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from checkrein.config import ModelConfig
from checkrein.core.errors import needs_extra
from checkrein.core.forks import ProcessLock, cached_property
from checkrein.core.money import Price
from checkrein.core.prompts import Prompt, Reply
from checkrein.core.secrets import Secrets
from checkrein.models.hosted.endpoints import Endpoint, key_variables
from checkrein.models.hosted.prices import listed_price

if TYPE_CHECKING:
    from checkrein.models.hosted.connection import ProviderConnection

__all__ = ["HostedModel", "key_variables"]

# One for all models: threads that import the same SDK at once can each see it half loaded.
_CONNECTING = ProcessLock()


class HostedModel:
    """A model behind a provider's API."""

    def __init__(
        self, name: str, config: ModelConfig, price: Price | None, secrets: Secrets | None = None, root: Path = Path()
    ) -> None:
        self._secrets = Secrets({}, {}) if secrets is None else secrets
        self._endpoint = Endpoint(name, config, root)
        self._price = price
        self._connections: dict[asyncio.AbstractEventLoop, ProviderConnection] = {}

    @cached_property
    def price(self) -> Price | None:
        return listed_price(self._endpoint) if self._price is None else self._price

    async def prepare(self) -> None:
        await self.connection()

    async def send(self, prompt: Prompt) -> Reply:
        return await (await self.connection()).send(prompt)

    async def close(self) -> None:
        if connection := self._connections.pop(asyncio.get_running_loop(), None):
            await connection.close()

    async def connection(self) -> "ProviderConnection":
        """The running loop's own client, since sockets cannot pass between loops."""
        loop = asyncio.get_running_loop()
        return self._connections.get(loop) or await asyncio.to_thread(self._connect, loop)

    def _connect(self, loop: asyncio.AbstractEventLoop) -> "ProviderConnection":
        self._endpoint.check()
        with _CONNECTING, needs_extra(self._endpoint.extra):
            from checkrein.models.hosted.connection import ProviderConnection

            for ended in [other for other in list(self._connections) if other.is_closed()]:
                del self._connections[ended]
            if loop not in self._connections:
                self._connections[loop] = ProviderConnection(self._endpoint, self._secrets)
            return self._connections[loop]
