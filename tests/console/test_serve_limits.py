"""`serve` lets runs finish before it stops, and is not held by clients that stall or that never let up."""

import asyncio
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from console.test_serve import served

from checkrein import InputError, console_app
from checkrein.console import middleware, server

from support.agents import agent, call, calls, effects, final
from support.projects import ANA

SLOW = """
import time

@tool(floor="auto_approve")
def ship() -> str:
    note("began")
    while not Path(__file__).with_name("go").exists():
        time.sleep(0.02)
    note("shipped")
    return "shipped"
"""
PARENT = """
[models.lead]
use = "scripted:lead.jsonl"
[agents.lead]
model = "lead"
instructions = "Delegate."
tools = ["agent:support", "tools.py:ship"]
"""


@pytest.fixture
def shop(project):
    project.script(calls(call("ask_support", goal="Ship it.")), final(), name="lead.jsonl")
    return agent(project, calls(call("ship")), final(), tools=["ship"], code=SLOW, more=PARENT)


def wait_for_effects(project, count):
    ends = time.monotonic() + 60
    while len(effects(project)) < count:
        assert time.monotonic() < ends
        time.sleep(0.02)


def test_sigterm_lets_runs_and_their_children_finish(shop):
    with served(shop) as (process, said, client), ThreadPoolExecutor() as pool:
        client.get(said["sign_in"])
        for name in ["support", "lead"] * 4:
            assert client.post(f"/v1/run/{name}", json={"goal": "Go.", "wait": False}).is_success
        waiting = [pool.submit(client.post, f"/v1/run/{name}", json={"goal": "Go."}) for name in ("support", "lead")]
        wait_for_effects(shop, 10)
        process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        shop.write("go", "")
        assert [answer.result().json()["status"] for answer in waiting] == ["done", "done"]
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
    assert {run.status for run in shop.load().runs_sync()} == {"done"}
    assert effects(shop).count(["shipped"]) == 10


@pytest.mark.parametrize(("grace", "signals"), [("200ms", 1), ("10m", 2)])
def test_a_run_that_outlasts_the_grace_or_a_second_signal_is_interrupted(shop, grace, signals):
    with served(shop, "--grace", grace) as (process, said, client):
        client.get(said["sign_in"])
        client.post("/v1/run/support", json={"goal": "Go.", "wait": False})
        wait_for_effects(shop, 1)
        for _ in range(signals):
            process.send_signal(signal.SIGTERM)
            time.sleep(0.3)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert [run.status for run in shop.load().runs_sync()] == ["interrupted"]


async def test_connections_that_send_nothing_or_stall_are_ended(project, monkeypatch):
    monkeypatch.setattr(server, "HEADERS_SECONDS", 0.5)
    monkeypatch.setattr(middleware, "STALL_SECONDS", 0.5)
    harness = project.decision().load()
    token = (await harness.token_add("ci", "requester", actor=ANA)).secret
    health = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    post = f"POST /v1/decide/infra HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    stalled = f"{post}Content-Type: application/json\r\nContent-Length: 99\r\n\r\n{{"

    async def status_after(sent):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(sent.encode())
        answer = await asyncio.wait_for(reader.read(), 30)
        writer.close()
        return answer[9:12]

    with server.listen("127.0.0.1", 0) as listener:
        serving = asyncio.create_task((console := server.ConsoleServer(console_app(harness))).serve([listener]))
        try:
            statuses = await asyncio.gather(*map(status_after, ["", post, stalled, health + post] * 5))
        finally:
            console.should_exit = True
            await serving
    assert statuses == [b"", b"", b"408", b"200"] * 5


async def test_each_token_has_a_rate_of_its_own(project):
    harness = project.decision().load()
    transport = httpx2.ASGITransport(app := console_app(harness, rate="3/1h"))
    async with (
        app.router.lifespan_context(app),
        httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client,
    ):
        for name in ("ci", "cron"):
            client.headers["Authorization"] = f"Bearer {(await harness.token_add(name, 'viewer', actor=ANA)).secret}"
            answers = [await client.get("/v1/runs") for _ in range(4)]
            assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
            assert 1100 < int(answers[-1].headers["Retry-After"]) <= 1200
    for rate in ("fast", "0/1m"):
        with pytest.raises(InputError, match="rate"):
            console_app(harness, rate=rate)
