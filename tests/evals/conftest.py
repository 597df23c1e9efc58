"""A help desk whose scripted model does what each goal says, and leaves a trace of every call and refund."""

import pytest

from support.projects import REQUEST_SCHEMA

CODE = '''
import json
from pathlib import Path

from checkrein import Context, tool

HERE = Path(__file__).parent


def note(file, text):
    with (HERE / file).open("a") as log:
        log.write(f"{text}\\n")


def model(prompt):
    """A goal such as "refund 7; cancel 8" is one call for each turn, and then an answer."""
    note("calls.log", prompt.speaker)
    first, tokens = prompt.messages[0].text, {"input": 0, "output": 100}
    if "outage" in first:
        return {"fault": "failed"}
    if prompt.speaker == "infra":
        action = "reject" if "nonsense" in first else "auto_approve"
        return {"text": {"risk": "low", "confidence": 1, "recommended_action": action, "reason": "Because."}}
    if prompt.speaker == "title":
        return {"text": {"title": "Tidy", "words": 1}}
    if "flaky" in first and len((HERE / "calls.log").read_text().split()) % 2:
        return {"text": "No."}
    if "hang" in first and (HERE / "slow").exists():
        return {"text": "Done.", "wait": 100}
    steps = [step.split() for step in first.split("; ") if step.split()[-1].isdigit()]
    if (turn := sum(message.role == "model" for message in prompt.messages)) < len(steps):
        return {"calls": [{"tool": steps[turn][-2], "args": {"amount": int(steps[turn][-1])}}], "tokens": tokens}
    return {"text": "Done: " + prompt.messages[-1].text.splitlines()[-1], "tokens": tokens}


def lazy(prompt):
    return {"text": "No."}


def judge(prompt):
    verdict = "supported" if "is polite" in prompt.messages[0].text else "contradicted"
    return {"text": {"reason": "It says so.", "verdict": verdict}}


@tool(read_only=True)
def look(amount: int) -> str:
    """Look."""
    return f"saw {amount}"


@tool(floor="auto_approve")
def refund(amount: int, context: Context) -> str:
    """Refund."""
    note("effects.log", f"refund {amount}")
    if context.deps is not None:
        context.deps.append(amount)
    return "paid"


def cancel(amount: int) -> str:
    """Cancel."""
    note("effects.log", f"cancel {amount}")
    return "cancelled"


def deploy(request):
    note("effects.log", "deploy")


def rename(input, answer):
    note("effects.log", "rename")


def fresh():
    yield []
    note("cleaned.log", "cleaned")


async def fresh_async():
    return []


def broken():
    raise RuntimeError("no database")


def paid_once(evidence, context: Context):
    return [] if len(context.deps) == 1 else [f"the books have {len(context.deps)} refunds"]


def crashes(evidence):
    raise KeyError("oops")
'''
CONFIG = """
[models.main]
use = "scripted:desk.py:model"
price = { input = 0, output = 100 }
max_output_tokens = 100
[models.lazy]
use = "scripted:desk.py:lazy"
[models.judge]
use = "scripted:desk.py:judge"

[groups]
finance = ["ana"]

[agents.support]
model = "main"
instructions = "Help."
tools = ["desk.py:look", "desk.py:refund", "desk.py:cancel"]
approvers = ["finance"]
limits = { rate = "1/1h" }

[agents.boss]
model = "boss"
instructions = "Delegate."
tools = ["agent:support", "desk.py:look", "desk.py:refund", "desk.py:cancel"]
approvers = ["finance"]
[models.boss]
use = "scripted:script.jsonl"

[decisions.infra]
model = "main"
instructions = "Triage."
input = "request.schema.json"
id_field = "id"
act = "desk.py:deploy"
floor = "auto_approve"

[capabilities.title]
model = "main"
instructions = "Name it."
purpose = "Names a note."
input = "request.schema.json"
answer = { type = "object", properties = { title = { type = "string" }, words = { type = "integer" } } }
subject = "id"
sends = ["what"]
apply = "desk.py:rename"

[gates.paid_once]
kind = "python"
check = "desk.py:paid_once"
[gates.crashes]
kind = "python"
check = "desk.py:crashes"

[[rules]]
id = "too-much"
on = "refund"
when = "args.amount > 100"
then = "reject"

[[rules]]
id = "production"
on = "infra"
when = 'input.environment == "production"'
then = "human_review"

[[quotas]]
id = "daily"
on = "refund"
amount = "args.amount"
limit = 100
window = "1d"
then = "reject"
"""


@pytest.fixture
def desk(project):
    def evaluate(cases, *words, **settings):
        cases = [{"on": "support"} | case for case in cases]
        project.write("cases.json", settings | {"cases": cases} if settings else cases)
        return project.cli("eval", "cases.json", "--json", *words)

    def log(name):
        return path.read_text().splitlines() if (path := project.root / f"{name}.log").exists() else []

    project.write("desk.py", CODE)
    project.write("request.schema.json", REQUEST_SCHEMA)
    project.script({"calls": [{"tool": "ask_support", "args": {"goal": "refund 500; refund 5"}}]}, {"text": "Done."})
    project.write("checkrein.toml", CONFIG)
    project.eval, project.log = evaluate, log
    return project
