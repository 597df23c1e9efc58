"""Gives a sandbox a terminal of its own. With the user's, it could type commands into their shell."""

import asyncio
import os
import signal
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def relayed(streams: list[int]) -> Iterator[list[int]]:
    """The input, output and errors for the sandbox. If the input is no terminal, they are the same three."""
    if not os.isatty(keys := streams[0]):
        yield streams
        return
    screen = next((stream for stream in streams[1:] if os.isatty(stream)), keys)
    (ours, theirs), modes, loop = os.openpty(), termios.tcgetattr(keys), asyncio.get_running_loop()

    def resize() -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(keys))

    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    resize()
    loop.add_signal_handler(signal.SIGWINCH, resize)
    tty.setraw(keys, termios.TCSANOW)
    showing = threading.Thread(target=_copy, args=(ours, screen), daemon=True)
    for thread in (showing, threading.Thread(target=_copy, args=(keys, os.dup(ours)), daemon=True)):
        thread.start()
    try:
        yield [theirs if os.isatty(stream) else stream for stream in streams]
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        os.close(theirs)
        showing.join(2)
        # What the terminal answered to the agent's last queries must not reach the shell as typing.
        termios.tcsetattr(keys, termios.TCSAFLUSH, modes)


def _copy(source: int, sink: int) -> None:
    with suppress(OSError):
        while data := os.read(source, 2**16):
            while data:
                data = data[os.write(sink, data) :]
