"""The CPU of a framework's step with the guard, beside the same step without it, both through a loopback server."""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from measure import report, side_by_side
from peers import lookup, require

from checkrein import Actor, Harness

MODEL, ANA = "gpt-4.1", Actor("ana")
ROUNDS = {10: 15, 100: 3}
"""By the length of a run. A bare step grows with the history, and what the guard adds hardly does."""
RULE = '[[rules]]\nid = "rule{0}"\non = "lookup"\nwhen = "args.order == 100{0}"\nthen = "reject"\n'
CONFIG = f"""
[models.main]
use = "openai-chat:{MODEL}"
price = {{ input = 1, output = 10 }}
[budget]
usd_per_day = 1000
[guard]
tools = ["lookup"]
{"".join(map(RULE.format, range(10)))}
[tools.lookup]
floor = "auto_approve"
"""
SERVER = """
import sys
from support.providers import Answer, Provider

def reply(request):
    first, *later = request.body["messages"]
    step = len(later) // 2
    return Answer(calls=[("lookup", {"order": step})]) if step < int(first["content"]) else Answer("done")

with Provider("openai-chat", default=reply) as server:
    print(server.url, flush=True)
    sys.stdin.read()
"""
Run = Callable[[int], Awaitable[str]]


def pydantic_ai(url: str, harness: Harness | None) -> Run:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from checkrein.integrations.pydantic_ai import Guard

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key="made-up"))
    agent = Agent(model, tools=[lookup], capabilities=[Guard(harness, actor=ANA)] if harness else [])

    async def run(steps: int) -> str:
        return (await agent.run(str(steps), usage_limits=UsageLimits(request_limit=None))).output

    return run


def langchain(url: str, harness: Harness | None) -> Run:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from checkrein.integrations.langchain import Guard

    model = ChatOpenAI(model=MODEL, base_url=url, api_key="made-up")
    agent = create_agent(model, [lookup], middleware=[Guard(harness, actor=ANA)] if harness else [])

    async def run(steps: int) -> str:
        return (await agent.ainvoke({"messages": str(steps)}))["messages"][-1].text

    return run


def openai_agents(url: str, harness: Harness | None) -> Run:
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    from checkrein.integrations.openai_agents import guard

    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key="made-up"))
    agent = Agent("support", model=model, tools=[function_tool(lookup)])
    agent = guard(agent, harness, actor=ANA) if harness else agent

    async def run(steps: int) -> str:
        return (await Runner.run(agent, str(steps), max_turns=steps + 1)).final_output

    return run


def compare(url: str, folder: Path, loop: asyncio.Runner) -> None:
    (file := folder / "checkrein.toml").write_text(CONFIG)
    harness = Harness.load(file)

    def finish(run: Run, steps: int) -> None:
        require(loop.run(run(steps)) == "done", "the agent")

    for build in (pydantic_ai, langchain, openai_agents):
        runs = {"guarded": build(url, harness), "bare": build(url, None)}
        for steps, rounds in ROUNDS.items():
            cost = side_by_side({way: partial(finish, run, steps) for way, run in runs.items()}, rounds=rounds)
            guarded, bare = (seconds * 1e3 / (steps + 1) for seconds in cost.values())
            what = f"CPU of a guarded step in {build.__name__}, to a bare one's, in a run of {steps}"
            report(what, guarded / bare, 1.5, f"{guarded:.2f} ms against {bare:.2f} ms, with ten rules and a cap")
    loop.run(harness.close())


def main() -> None:
    # The server has a process of its own, so that all of this one's threads can be counted.
    tests, pipes = Path(__file__).parents[1] / "tests", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", SERVER], cwd=tests, text=True, **pipes) as server,
        tempfile.TemporaryDirectory() as folder,
        asyncio.Runner() as loop,
    ):
        compare(server.stdout.readline().strip(), Path(folder), loop)
