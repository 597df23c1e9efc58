"""`checkrein hook HOST` as the host runs it. Whatever goes wrong, it denies in time, and says why.

It never loads the project itself, so that nothing in the project can crash it, hang it or write to its output.
"""

import os
import select
import sys
import time

from checkrein.hosts.resident import protocol
from checkrein.hosts.resident.protocol import Unanswered

Reply = tuple[bytes, bytes, int]


def parse(words: list[str]) -> tuple[str, dict[str, str]] | None:
    """The host and options of a plain call. Anything else is for the full command line to explain."""
    hosts, options, rest = [], {}, iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if name in ("--config", "--as", "--tenant"):
            options[name] = value if equals else next(rest, "")
        elif word == "--user":
            options["--config"] = os.path.expanduser("~/.config/checkrein/checkrein.toml")
        elif word != "--json":
            hosts.append(word)
    # Looking the host up would take longer than a warm call does, so an unknown one is denied later.
    is_plain = len(hosts) == 1 and hosts[0] != "install" and hosts[0][:1].isalnum() and all(options.values())
    return (hosts[0], options) if is_plain else None


def hook(host: str, options: dict[str, str]) -> int:
    """Read the call from standard input, write the answer, and return the exit code."""
    received, answers = bytearray(), os.dup(1)
    # What a plugin's adapter prints as it loads would spoil the answer, and a host lets that through.
    os.dup2(2, 1)
    try:
        started = time.monotonic()
        _read_input(received, started + protocol.INPUT_SECONDS)
        config, who, tenant = locate(options.get("--config")), options.get("--as", ""), options.get("--tenant", "")
        request = protocol.HookRequest(
            host, who, tenant, os.getcwd(), protocol.describe_setting(config), bytes(received)
        )
        out, err, code = (
            _ask_wrap(request, started) if os.path.lexists(protocol.WRAPPED) else _ask(config, request, started)
        )
    except BaseException as error:
        cause = str(error) if isinstance(error, Unanswered) else f"{type(error).__name__}: {error}"
        out, err, code = _denial(host, bytes(received), f"Checkrein could not rule on this: {cause}.")
    for descriptor, text in ((answers, out), (2, err)):
        while text:
            text = text[os.write(descriptor, text) :]
    return code


def locate(path: str | None) -> str:
    """As `find_config`, which takes too long to import. Where there is none, the place where one would be."""
    if path is not None:
        return os.path.abspath(os.path.join(path, "checkrein.toml") if os.path.isdir(path) else path)
    folder = here = os.getcwd()
    while not os.path.lexists(os.path.join(folder, "checkrein.toml")):
        if folder == (folder := os.path.dirname(folder)):
            return os.path.join(here, "checkrein.toml")
    return os.path.join(folder, "checkrein.toml")


def _exists(config: str) -> bool:
    """An object such as `app.py:harness` is left for the resident to find."""
    return os.path.isfile(config) or ":" in os.path.basename(config)


def _read_input(received: bytearray, deadline: float) -> None:
    while (left := deadline - time.monotonic()) > 0 and select.select([0], [], [], left)[0]:
        if not (part := os.read(0, 2**16)):
            return
        received += part
        if len(received) > protocol.MAX_INPUT:
            raise Unanswered(f"the hook's input is larger than the limit of {protocol.MAX_INPUT // 2**20} MB")
    raise Unanswered(f"the hook's input did not end within {protocol.INPUT_SECONDS:g} s")


def _ask(config: str, request: protocol.HookRequest, started: float) -> Reply:
    message, seconds = request.pack(), protocol.CALL_SECONDS
    address, said = next(iter(protocol.addresses(config)), None), b""
    try:
        if address and (line := protocol.connect(address)):
            said = protocol.exchange(line, message, started + seconds)
        if not said.startswith(protocol.TAKEN):
            from checkrein.hosts.resident import launch

            if launch.is_stop(request):
                address, seconds = None, protocol.STOP_SECONDS
            if address and _exists(config) and (line := launch.resident(config, address)):
                said = protocol.exchange(line, message, started + seconds)
            if not said.startswith(protocol.TAKEN):
                address = None
                said = protocol.exchange(launch.alone(config, seconds), message, started + seconds)
    except TimeoutError:
        if address:
            from checkrein.hosts.resident import socket_file

            socket_file.withdraw(address)
        raise Unanswered(f"there was no answer within {seconds:g} s") from None
    try:
        return protocol.unpack_answer(said[1:])
    except ValueError:
        raise Unanswered("its process ended before it had answered; try again, or run checkrein doctor") from None


def _ask_wrap(request: protocol.HookRequest, started: float) -> Reply:
    """Inside the sandbox there is no journal, so only `wrap` can answer."""
    line = protocol.connect(protocol.WRAPPED)
    try:
        said = (
            protocol.exchange(line, request.pack(), started + protocol.CALL_SECONDS, protocol.STOP_SECONDS)
            if line
            else b""
        )
        return protocol.unpack_answer(said[1:])
    except (ValueError, TimeoutError):
        raise Unanswered("checkrein wrap gave no answer") from None


def _denial(host: str, payload: bytes, reason: str) -> Reply:
    try:
        from checkrein.hosts.resident import launch

        return protocol.unpack_answer(launch.denial(host, payload, reason))
    except BaseException:
        # Every host takes this exit as a denial.
        return b"", f"{reason}\n".encode(errors="replace"), 2


def leave(host: str, options: dict[str, str]) -> None:
    """Answer and exit, without the time that Python takes to tidy up."""
    code = 2
    try:
        code = hook(host, options)
    except OSError as error:
        print(f"Checkrein could not write its answer: {error.strerror}.", file=sys.stderr, flush=True)
    finally:
        os._exit(code)
