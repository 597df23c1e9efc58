"""A loopback relay that delays each direction, as a database in another zone would. It runs in its own process."""

import asyncio
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager, suppress


@contextmanager
def delayed(port, round_trip):
    """The port of a relay to `port`, and its process."""
    with subprocess.Popen([sys.executable, __file__, str(port), str(round_trip)], stdout=subprocess.PIPE) as relay:
        try:
            yield int(relay.stdout.readline()), relay
        finally:
            relay.kill()


@asynccontextmanager
async def stalls():
    """A list that is filled with how late the running loop was for each tick of 5 ms."""
    late = []

    async def tick():
        while True:
            due = time.monotonic() + 0.005
            await asyncio.sleep(0.005)
            late.append(time.monotonic() - due)

    ticking = asyncio.create_task(tick())
    try:
        yield late
        await asyncio.sleep(0.01)
    finally:
        ticking.cancel()


async def _serve(port, delay):
    async def forward(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 20):
                loop.call_later(delay, writer.write, data)
        loop.call_later(delay + 0.001, writer.close)

    async def relay(client_reader, client_writer):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(forward(client_reader, writer), forward(reader, client_writer))

    loop, server = asyncio.get_running_loop(), await asyncio.start_server(relay, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2]) / 2))
