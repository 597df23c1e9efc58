"""A small shop to chat with. Its model acts on the last thing that it was told, so tests can say anything."""

import asyncio
from contextlib import contextmanager

from checkrein import Actor, chat_app

from support.agents import agent

CODE = '''
def describe(order: int, amount: float) -> str:
    return f"Pay {amount:.2f} back for order {order}"


@tool(confirm=True, preview=describe, floor="auto_approve")
def pay_back(order: int, amount: float) -> str:
    note("pay_back", order, amount)
    return "paid from ledger 77"


def model(prompt):
    """`pay 20` and `refund 20` make those calls, a result is acknowledged, and anything else is echoed."""
    last = prompt.messages[-1]
    word, _, amount = last.text.partition("\\\\n")[0].partition(" ")
    if last.role == "tool" or word == "[outcome":
        return "That did not happen." if "Error:" in last.text else "That is done."
    if word in ("pay", "refund"):
        call = {"tool": {"pay": "pay_back"}.get(word, word), "args": {"order": 7, "amount": float(amount)}}
        return {"text": f"You get {amount} back.", "calls": [call]}
    if word == "slowly":
        return {"text": "one two three four five six", "pace": float(amount)}
    if word == "cut":
        return {"text": "Half a thou", "stop": "cut_off"}
    return f"You said: {last.text}" + "".join(f" [{file.name}]" for file in last.attachments)
'''.replace("\\\\n", "\\n")
LARGE = """
[[rules]]
id = "large"
on = "pay_back"
when = "args.amount > 50"
then = "human_review"
reason = "Check the fraud list."
"""


def shop(project, *lines, flow="stream = true", more=LARGE, model="", code="", tools=("lookup", "refund", "pay_back")):
    """With `lines`, the model is a script. `refund` needs an approver, and `pay_back` a confirmation."""
    agent(project, *lines, tools=tools, code=CODE + code, flow=flow, more=more, model=f"vision = true\n{model}")
    if not lines:
        project.config.write_text(project.config.read_text().replace("script.jsonl", "tools.py:model"))
    return project


async def read(stream):
    async with asyncio.timeout(30):
        return [event async for event in stream]


def shown(events):
    """The text that is left on the screen."""
    parts = {}
    for event in events:
        if event.type == "text":
            parts[event.part] = "" if event.withdrawn else parts.get(event.part, "") + event.text
    return list(filter(None, parts.values()))


def kinds(events):
    """Their types, with the pieces of a text as one."""
    return [e.type for n, e in enumerate(events) if not (n and e.type == events[n - 1].type == "text")]


def said(messages):
    return [(message.role, message.text) for message in messages]


@contextmanager
def mounted(project, **options):
    """The chat in a host's application, whose sign-in is the header X-Customer. Gives the harness and the address."""
    from fastapi import FastAPI

    from support.consoles import listening

    def identify(request):
        return Actor(name) if (name := request.headers.get("x-customer")) else None

    harness, host = project.load(), FastAPI()
    host.mount("/help", chat_app(harness, "support", identify=identify, **options))
    with listening(host) as url:
        yield harness, f"{url}/help"
    harness.close_sync()
