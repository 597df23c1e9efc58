"""One project with a flow of each kind, for workers to share, and ways to look at its workflows."""

import asyncio
import json

from temporalio.client import Client

from support.agents import agent, call, calls, effects, final
from support.projects import PRODUCTION_RULE, REQUEST_SCHEMA, answer, says
from support.servers import until
from support.teams import by

SECRET = "made-up-secret-7c41e9"
CODE = '''
import os
import time

from checkrein import Context


@tool(floor="auto_approve")
def ship(context: Context) -> str:
    """It lasts until the test lets it go."""
    note("shipping", context.run, os.getpid())
    while json.dumps(["go", context.run]) not in Path(__file__).with_name("effects.jsonl").read_text():
        time.sleep(0.02)
    note("shipped", context.run)
    return "shipped"


@tool(read_only=True)
def whose(context: Context) -> str:
    return str(context.deps)


@tool(floor="auto_approve")
def trip(context: Context) -> str:
    raise ValueError(f"tripped over {context.secrets['shop']}")


def deploy(request):
    note("deploy", request["what"])


def replace(given, answer, context: Context):
    note("replace", context.deps(context.run))


async def connections():
    return "the worker's own"
'''
FLOWS = """
[secrets]
shop = { env = "SHOP_KEY" }

[models.keyless]
use = "openai-chat:some-model"
base_url = "http://127.0.0.1:%(closed)s/v1"
api_key_env = "NO_WORKER_HAS_THIS"
price = { input = 1, output = 1 }

[decisions.infra]
model = "main"
instructions = "Triage this."
input = "request.schema.json"
id_field = "id"
floor = "auto_approve"
act = "tools.py:deploy"

[decisions.hasty]
model = "main"
instructions = "Triage this."
input = "request.schema.json"
floor = "human_review"
approval_for = "1s"

[decisions.unkeyed]
model = "keyless"
instructions = "Triage this."
input = "request.schema.json"

[capabilities.tidy]
model = "main"
instructions = "Tidy this."
input = "request.schema.json"
subject = "id"
sends = ["what"]
answer = "request.schema.json"
apply = "tools.py:replace"
"""
MAIL, REFUND = call("send_mail", to="ana@shop.example"), call("refund", order=7, amount=80)
AGENTS = {
    "support": (["send_mail", "refund"], [calls(MAIL, REFUND), final("Refunded."), final("You are welcome.")]),
    "lead": (
        ["agent:support", "send_mail", "refund"],
        [calls(call("ask_support", goal="Refund order 7.")), final("It was seen to.")],
    ),
    "shipper": (["ship", "send_mail"], [calls(call("ship")), calls(MAIL), final("Shipped.")]),
    "dispatcher": (
        ["agent:shipper", "ship", "send_mail"],
        [calls(call("ask_shipper", goal="Ship it.")), final("It was seen to.")],
    ),
    "asker": (["whose"], [calls(call("whose")), final()]),
    "clumsy": (["trip", "refund"], [calls(call("trip")), calls(REFUND), final()]),
}


def office(project, closed, temporal='heartbeat = "10s"'):
    """`closed` is a loopback port of the test's own, which no call should reach."""
    more = FLOWS % {"closed": closed} + PRODUCTION_RULE
    lines = [*by("infra", says(answer())), *by("hasty", says(answer()))]
    lines += by("tidy", says({"id": "r1", "environment": "staging", "what": "less"}))
    for name, (tools, said) in AGENTS.items():
        lines += by(name, *said)
        if name != "support":
            named = json.dumps([tool if ":" in tool else f"tools.py:{tool}" for tool in tools])
            more += f'\n[agents.{name}]\nmodel = "main"\ninstructions = "Do it."\ntools = {named}\n'
    project.write("request.schema.json", REQUEST_SCHEMA)
    return agent(project, *lines, tools=AGENTS["support"][0], code=CODE, more=f"{more}\n[temporal]\n{temporal}\n")


def shipping(cluster, run):
    """The worker that has begun to ship for this run, or for its child."""
    [pid] = until(lambda: [e[2] for e in effects(cluster.project) if e[0] == "shipping" and e[1][:10] == run[:10]])
    return next(process for process in cluster.processes if process.pid == pid)


def let_go(cluster, run):
    [found] = [e[1] for e in effects(cluster.project) if e[0] == "shipping" and e[1][:10] == run[:10]]
    with (cluster.project.root / "effects.jsonl").open("a") as file:
        file.write(json.dumps(["go", found]) + "\n")


def reaches(cluster, run, status):
    return until(lambda: (result := cluster.harness.result_sync(run)).status == status and result)


def workflow(cluster, run, ask):
    """What `ask` gives for the handle of the run's latest workflow."""

    async def asking():
        client = await Client.connect(cluster.temporal.address)
        return await ask(client.get_workflow_handle(f"checkrein-{run}"))

    return asyncio.run(asking())


def history(cluster, run):
    return workflow(cluster, run, lambda handle: handle.fetch_history())


def kinds(history):
    return [event.WhichOneof("attributes").removesuffix("_event_attributes") for event in history.events]


def closed(cluster, run):
    """How the run's workflow ends."""
    return until(
        lambda: (found := workflow(cluster, run, lambda handle: handle.describe())).close_time and found
    ).status.name


def parked(cluster, run):
    def rests():
        raw = workflow(cluster, run, lambda handle: handle.describe()).raw_description
        return not raw.pending_activities and not raw.HasField("pending_workflow_task")

    until(rests)
