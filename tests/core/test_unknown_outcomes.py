"""A client library's own errors count as an unknown outcome once the request may have left."""

import asyncio
import socket
import struct
import threading
from contextlib import suppress

import httpx
import pytest
import requests
import urllib3

from checkrein import Config, Harness, tool
from checkrein.core.unknown_outcomes import leaves_outcome_unknown
from checkrein.plugins import ToolError

from support.agents import call, calls, final
from support.projects import ANA

PATIENCE = 0.1


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, timeout=PATIENCE)


async def with_async_httpx(url):
    async with httpx.AsyncClient(timeout=PATIENCE, trust_env=False, verify=False) as client:
        await client.post(url)


CLIENTS = {
    "httpx": lambda url: httpx.post(url, timeout=PATIENCE, trust_env=False, verify=False),
    "async httpx": lambda url: asyncio.run(with_async_httpx(url)),
    "requests": with_requests,
    "urllib3": lambda url: urllib3.request("PUT", url, timeout=PATIENCE, retries=0),
}


@pytest.fixture
def bank(request):
    """The URL of a server that reads each request, and then fails as the parameter says."""
    how, held = getattr(request, "param", "stalls"), []

    def serve():
        with suppress(OSError):
            while True:
                held.append(connection := server.accept()[0])
                connection.recv(65536)
                if how == "resets":
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                if how == "breaks off":
                    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npa")
                if how != "stalls":
                    connection.close()

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if how != "refuses":
            server.listen()
            threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}/"
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
    for connection in held:
        connection.close()


def error_of(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error
    raise AssertionError("it did not fail")


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("bank", ["stalls", "hangs up", "resets", "breaks off"], indirect=True)
def test_a_request_with_no_whole_reply_may_have_taken_effect(bank, client):
    assert leaves_outcome_unknown(error_of(CLIENTS[client], bank))


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("bank", ["refuses"], indirect=True)
def test_a_connection_that_was_never_made_is_a_plain_failure(bank, client):
    assert not leaves_outcome_unknown(error_of(CLIENTS[client], bank))


def test_an_error_is_judged_with_those_that_led_to_it():
    def hide(error, behind):
        try:
            raise error
        except Exception:
            raise behind from None

    circular = ValueError()
    circular.__cause__ = circular
    assert leaves_outcome_unknown(error_of(hide, httpx.ReadTimeout(""), RuntimeError("the bank is slow")))
    assert leaves_outcome_unknown(ExceptionGroup("", [ValueError(), httpx.ReadTimeout("")]))
    assert not leaves_outcome_unknown(error_of(hide, TimeoutError(), httpx.ConnectTimeout("")))
    assert not leaves_outcome_unknown(circular)


def paying(tmp_path, pay, *amounts):
    lines = iter([*(calls(call("pay", amount=amount)) for amount in amounts), final()])
    agent = {"model": "main", "instructions": "Pay.", "tools": [pay]}
    quota = {"id": "paid", "on": "pay", "amount": "args.amount", "limit": 100, "window": "1d", "then": "reject"}
    models = {"main": {"use": lambda _: next(lines)}}
    config = Config(
        root=tmp_path, models=models, agents={"clerk": agent}, quotas=[quota], guard={"approval_wait": "0s"}
    )
    return Harness(config)


@pytest.mark.parametrize("way", ["agent", "guard"])
async def test_its_amount_stays_and_only_a_person_repeats_it(tmp_path, bank, way):
    sent = []

    @tool(floor="auto_approve")
    async def pay(amount: int) -> None:
        sent.append(amount)
        await with_async_httpx(bank)

    harness = paying(tmp_path, pay, 40, 70, 40)
    if way == "agent":
        await harness.run("clerk", "Pay.", actor=ANA)
    else:
        for amount in (40, 70, 40):
            await harness.guard(pay, actor=ANA, session="s")(amount)
    [held] = await harness.approvals()
    assert (sent, held.args, "may have taken effect" in held.reason) == ([40], {"amount": 40}, True)
    await harness.close()


async def test_a_tool_that_knows_better_says_so_with_a_tool_error(tmp_path, bank):
    @tool(floor="auto_approve")
    async def pay(amount: int) -> None:
        try:
            await with_async_httpx(bank)
        except httpx.ReadTimeout as error:
            raise ToolError("the balance could not be read, so nothing was paid") from error

    harness = paying(tmp_path, pay, 70, 70)
    result = await harness.run("clerk", "Pay.", actor=ANA)
    assert [one["status"] for one in result.history] == ["failed", "failed"]
    await harness.close()
