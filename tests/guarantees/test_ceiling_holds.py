"""Spend stays under every limit, across processes and crashes. Each call here may cost $0.30."""

import asyncio
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from checkrein import Actor, ConfigError
from checkrein.testing import Clock, temporary_harness

from support.journals import sql
from support.projects import ANA, answer, request, says
from support.providers import Answer, Provider

PRICED = "max_output_tokens = 1000\nprice = { input = 0, output = 300 }"
DEAR, CHEAP = says(answer(), tokens={"output": 1000}), says(answer(), tokens={"output": 10})
ACME, GLOBEX = Actor("ana", tenant="acme"), Actor("bo", tenant="globex")
OTHER_FLOW = '[decisions.other]\nmodel = "main"\ninstructions = "Triage."\ninput = "request.schema.json"\n'
CALLER = """
import json, os, sys, asyncio
from checkrein import Actor, Harness
from checkrein.files.config import find_config, read_config

async def model(prompt):
    os.write(1, b"sent\\n")
    await asyncio.sleep(float(sys.argv[1]))
    return json.loads(open("script.jsonl").read())

config = read_config(find_config(None))
config.models["main"] = config.models["main"].model_copy(update={"use": model})
harness = Harness(config)
for _ in range(int(sys.argv[2]) - 1):
    if not os.fork():
        break
harness.runs_sync()
os.write(1, b"ready\\n")
sys.stdin.read()
os.write(1, harness.decide_sync("infra", json.loads(sys.argv[3]), actor=Actor("ana")).status.encode() + b"\\n")
"""


def capped(project, usd, *lines):
    return project.decision(*lines or [DEAR], model=PRICED, more=f"[budget]\nusd_per_day = {usd}")


def status(harness, flow="infra", actor=ACME):
    return harness.decide_sync(flow, request(), actor=actor).status


def spent(harness):
    [total] = harness.costs_sync(by=[])
    return total.cost_usd


@pytest.mark.parametrize(
    ("setting", "other_flow", "other_tenant", "next_day"),
    [
        ("limits.usd_per_day", "done", "limit", "done"),
        ("limits.usd_per_month", "done", "limit", "limit"),
        ("budget.usd_per_tenant_day", "limit", "done", "done"),
        ("budget.usd_per_tenant_month", "limit", "done", "limit"),
        ("budget.usd_per_day", "limit", "limit", "done"),
        ("budget.usd_per_month", "limit", "limit", "limit"),
    ],
)
def test_each_cap_binds_its_own_scope_and_period(project, setting, other_flow, other_tenant, next_day):
    cap = f"{setting} = 0.6\n".replace("budget.", "[budget]\n")
    clock = Clock(datetime(2027, 1, 30, 23, 59, 59, tzinfo=UTC))
    harness = project.decision(DEAR, model=PRICED, more=cap + OTHER_FLOW).load(clock=clock)
    assert [status(harness), status(harness)] == ["done", "done"]
    stopped = harness.decide_sync("infra", request(), actor=ACME)
    assert (stopped.status, stopped.decision, stopped.cost_usd) == ("limit", None, "0")
    assert setting in stopped.reason
    assert "$0.6" in stopped.reason
    assert (status(harness, "other"), status(harness, actor=GLOBEX)) == (other_flow, other_tenant)
    clock.advance("1s")
    assert status(harness) == next_day
    clock.advance("1d")
    assert harness.resume_sync(stopped.run, actor=ACME).status == "done"


def test_the_cap_of_a_run_counts_its_reask_and_keeps_its_spend(project):
    harness = project.decision(DEAR | {"text": "no"}, DEAR, model=PRICED, flow="limits.usd = 0.5").load()
    for _ in range(2):
        result = harness.decide_sync("infra", request(), actor=ANA)
        assert (result.status, result.cost_usd, result.tokens.output) == ("limit", "0.3", 1000)
        assert "limits.usd of infra is $0.5" in result.reason


def test_leaving_the_tenant_out_does_not_lift_its_cap(project):
    harness = project.decision(DEAR, model=PRICED, more="[budget]\nusd_per_tenant_day = 0.3").load()
    assert [status(harness, actor=Actor(name)) for name in ("ana", "bo")] == ["done", "limit"]


def test_spend_from_before_a_cap_was_set_counts(project):
    assert status(project.decision(DEAR, model=PRICED).load()) == "done"
    assert status(capped(project, 0.5).load()) == "limit"


def test_a_long_request_is_reserved_at_its_length(project):
    model = "price = { input = 10, output = 0 }"
    harness = project.decision(model=model, flow="limits.usd = 0.1").load()
    assert status(harness) == "done"
    assert harness.decide_sync("infra", request(what="語" * 4000), actor=ANA).status == "limit"


@pytest.mark.parametrize(("price", "expected"), [(0, "done"), (0.000001, "limit")])
def test_a_cap_of_0_is_a_cap_and_a_price_of_0_is_a_price(project, price, expected):
    project.decision(model=f"price = {{ input = {price}, output = 0 }}", more="[budget]\nusd_per_day = 0")
    assert status(project.load()) == expected


@pytest.mark.parametrize("cap", ["limits.usd = 5", "[budget]\nusd_per_tenant_month = 0"])
def test_an_unknown_price_under_a_cap_is_refused_before_any_call(project, cap):
    with Provider("openai-chat") as server:
        project.decision(use="openai-chat:unlisted", model=f'base_url = "{server.url}"', more=cap)
        with pytest.raises(ConfigError, match=r"models\.main.*set price"):
            status(project.load())
    assert server.requests == []


def test_an_unknown_price_is_never_reported_as_zero(project):
    with Provider("openai-chat", Answer(DEAR["text"])) as server:
        harness = project.decision(use="openai-chat:unlisted", model=f'base_url = "{server.url}"').load()
        result = harness.decide_sync("infra", request(), actor=ANA)
        harness.close_sync()
    assert (result.status, result.cost_usd, spent(harness)) == ("done", None, None)


async def test_a_call_that_only_open_reservations_block_waits_for_them(project):
    open_calls, most = 0, 0

    async def model(prompt):
        nonlocal open_calls, most
        most = max(most, open_calls := open_calls + 1)
        await asyncio.sleep(0.05)
        open_calls -= 1
        return CHEAP

    with temporary_harness(capped(project, 1).config, model=model) as harness:
        results = await asyncio.gather(*(harness.decide("infra", request(), actor=ANA) for _ in range(10)))
    assert ({result.status for result in results}, most) == ({"done"}, 3)


@pytest.fixture
def callers(project):
    """Starts a process that forks into `count` before it opens the journal, and sets them all off together."""
    with ExitStack() as stack:

        def start(count, seconds):
            project.load().runs_sync()
            command = [sys.executable, "-c", CALLER, str(seconds), str(count), says(request())["text"]]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, cwd=project.root, **pipes))
            stack.callback(process.kill)
            assert [process.stdout.readline() for _ in range(count)] == ["ready\n"] * count
            process.stdin.close()
            return process

        yield start


def test_twenty_processes_at_once_never_pass_one_cap(project, callers):
    capped(project, 1)
    said = Counter(callers(20, 0.5).stdout.read().split())
    assert said == {"sent": 3, "done": 3, "limit": 17}
    assert spent(project.load()) == "0.9"


@pytest.fixture
def killed(project, callers):
    """A project with $0.30 of its $0.50 reserved by a process that died mid-call."""
    capped(project, 0.5, CHEAP)
    process = callers(1, 600)
    assert process.stdout.readline() == "sent\n"
    process.kill()
    process.wait()
    return project


def test_a_dead_process_holds_its_reservation_to_the_deadline_and_then_pays_in_full(killed):
    harness = killed.load(clock=(clock := Clock()))
    [asked] = [receipt for receipt in harness.receipts_sync() if receipt["kind"] == "asked"]
    assert clock.stamp() < asked["deadline"]
    assert status(harness) == "limit"
    assert clock.stamp() >= asked["deadline"]
    [lost] = [receipt for receipt in harness.receipts_sync() if receipt["kind"] == "answered"]
    assert (lost["outcome"], lost["cost_usd"], spent(harness)) == ("lost", "0.3", "0.3")


def test_the_reservation_of_a_damaged_run_is_spent_rather_than_waited_for(killed):
    sql(killed, "DELETE FROM events WHERE seq = 1")
    clock = Clock()
    clock.advance("3m")
    deciding = killed.load(clock=clock).decide("infra", request(), actor=ANA)
    assert "$0.3 is spent" in asyncio.run(asyncio.wait_for(deciding, 60)).reason


def test_a_call_that_timed_out_is_spent_in_full(project):
    async def silent(_prompt):
        await asyncio.Event().wait()

    project.decision(model=f'{PRICED}\ntimeout = "0.01s"\nretries = 0', more="[budget]\nusd_per_day = 0.5")
    with temporary_harness(project.config, model=silent) as harness:
        assert ([status(harness), status(harness)], spent(harness)) == (["waiting", "limit"], "0.3")


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(
    ("where", "cap"),
    [("budget", f"usd_per_{span}") for span in ("day", "month", "tenant_day", "tenant_month")]
    + [("limits", cap) for cap in ("usd", "usd_per_day", "usd_per_month")],
)
async def test_a_model_of_unknown_price_is_refused_under_every_kind_of_cap(project, where, cap):
    caps = f"{cap} = 0"
    settings = {"more": f"[budget]\n{caps}"} if where == "budget" else {"flow": f"limits = {{ {caps} }}"}
    harness = project.decision(**settings).load()
    harness._kernel.models["main"].price = None
    with pytest.raises(ConfigError, match="set price"):
        await harness.decide("infra", request(), actor=ANA)
    assert [one for one in await harness.receipts() if one["kind"] == "asked"] == []
