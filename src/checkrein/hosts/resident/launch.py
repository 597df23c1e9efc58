"""Starting and stopping the processes that answer hooks."""

import _socket
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from checkrein.core.plugins import PluginError
from checkrein.hosts.adapters import adapter_for, deny
from checkrein.hosts.resident import protocol, socket_file

_GRACE_SECONDS = 5
"""For a process to end its gates, once the client has given up."""


def is_stop(request: protocol.HookRequest) -> bool:
    """Whether the agent wants to stop, which runs gates and so gets a process of its own."""
    try:
        with _in_time(request.host):
            return adapter_for(request.host).is_stop(request.payload)
    except PluginError as error:
        raise protocol.Unanswered(str(error)) from None


def denial(host: str, payload: bytes, reason: str) -> bytes:
    """A packed answer that denies."""
    with _in_time(host):
        return protocol.pack_answer(*deny(host, payload, reason))


@contextmanager
def _in_time(host: str) -> Iterator[None]:
    """An adapter can be a plugin's code, and a host lets a call through once its hook has hung."""

    def give_up(*_: object) -> None:
        raise protocol.Unanswered(f"the adapter for {host} took more than {protocol.INPUT_SECONDS:g} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, protocol.INPUT_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def resident(config: str, address: str) -> _socket.socket | None:
    """A line to the resident, which is started unless another caller has just done so. None where it cannot be."""
    folder = os.path.dirname(address)
    with suppress(OSError):
        os.mkdir(folder, 0o700)
    if not protocol.is_private(folder):
        return None
    with suppress(OSError), socket_file.locked(folder):
        if line := protocol.connect(address):
            return line
        with suppress(FileNotFoundError):
            os.unlink(address)
        # It listens before the resident has loaded, so that callers queue rather than start their own.
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            inode, since = os.stat(address).st_ino, time.time_ns()

            def serve() -> None:
                signal.setitimer(signal.ITIMER_REAL, protocol.CALL_SECONDS + _GRACE_SECONDS)
                from checkrein.hosts.resident.server import serve

                serve(config, listener, address, inode, since)

            _detach(serve, listener, config)
        return protocol.connect(address)
    return None


def alone(config: str, seconds: float) -> _socket.socket:
    """A line to a child that answers one call, in this process's environment."""
    ours, theirs = socket.socketpair()

    def answer() -> None:
        signal.setitimer(signal.ITIMER_REAL, seconds + _GRACE_SECONDS)
        with theirs.makefile("rb") as stream:
            request = protocol.HookRequest.read(stream)
        theirs.sendall(protocol.TAKEN)
        try:
            from checkrein.hosts.resident.server import answer_once

            answer_once(config, theirs, request)
        except Exception as error:
            # An error of another kind might quote a secret.
            cause = f"{type(error).__name__}: {error}" if isinstance(error, ImportError) else type(error).__name__
            reason = f"Checkrein could not rule on this: {cause}. Run checkrein doctor."
            theirs.sendall(protocol.pack_answer(*deny(request.host, request.payload, reason)))

    with theirs:
        _detach(answer, theirs, config)
    return ours


def stop(config: str) -> list[int]:
    """The ids of the residents that were asked to exit, and have closed their journals."""
    stopped: list[int] = []
    request = protocol.HookRequest(protocol.STOP, "", "", "", "", b"").pack()
    for address in dict.fromkeys(protocol.addresses(config)):
        if line := protocol.connect(address):
            try:
                stopped += map(int, protocol.exchange(line, request, time.monotonic() + protocol.CALL_SECONDS).split())
            except TimeoutError:
                socket_file.withdraw(address)
    return stopped


def _detach(work: Callable[[], None], kept: socket.socket, config: str) -> None:
    """Run `work` in a child that holds nothing open but `kept`: a host waits for as long as its pipes are held."""
    if os.fork():
        return
    try:
        os.setsid()
        # The alarm ends a process that hangs, even inside a library.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in {0, 1, 2} - {kept.fileno()}:
            os.dup2(nothing, descriptor)
        for descriptor in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, kept.fileno()}:
            with suppress(OSError):
                os.close(descriptor)
        with suppress(OSError):
            os.chdir(os.path.dirname(config))
        work()
    finally:
        os._exit(0)
