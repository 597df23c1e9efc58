"""Each effect adds a line to `deps`, which is a list."""

from typing import Literal

from pydantic import BaseModel

from checkrein import Context, Wait, tool


class Request(BaseModel):
    id: str
    environment: Literal["staging", "production"]


class Task(BaseModel):
    id: int
    title: str


class Title(BaseModel):
    title: str


def deploy(request, context: Context):
    context.deps.append(f"deploy {request.id}")
    if request.id.startswith("cut-off"):
        raise KeyboardInterrupt
    return Wait(timeout="1h") if request.id == "timer" else "deployed"


def rename(task, answer, context: Context):
    context.deps.append(f"rename {task.id} to {answer.title}")
    return task.title


def restore(task, title, context: Context):
    context.deps.append(f"restore {task.id} to {title}")


@tool(read_only=True)
def lookup(order: int) -> dict:
    return {"order": order, "total": 80}


def refund(order: int, amount: int, context: Context) -> str:
    context.deps.append(f"refund {amount}")
    return "refunded"


@tool(floor="auto_approve")
def build(branch: str, context: Context) -> Wait:
    context.deps.append(f"build {branch}")
    return Wait("ci", timeout="2h")


def looked_up(evidence):
    return [] if any(call.tool == "lookup" for call in evidence.calls) else ["the order was not looked up"]


class Account(BaseModel):
    open: bool


def account() -> Account:
    return Account(open=True)


@tool(floor="auto_approve", confirm=True)
def credit(amount: int, context: Context) -> str:
    context.deps.append(f"credit {amount}")
    return "credited"
