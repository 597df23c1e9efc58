"""The projects of `agents.py` and `projects.py`, with their model behind a loopback provider."""

from contextlib import contextmanager

from support.agents import agent
from support.projects import ANA, request
from support.providers import Provider

PRICE = "price = { input = 3, output = 15 }"


@contextmanager
def served(project, kind, *replies, use=None, decision=False, model="", default=None, **settings):
    with Provider(kind, *replies, model=use, default=default) as server:
        lines = f'base_url = "{server.url}"\n{model}'
        project.decision(model=lines, **settings) if decision else agent(project, model=lines, **settings)
        project.config.write_text(project.config.read_text().replace("scripted:script.jsonl", server.use))
        yield server


async def run(project, goal="Help Ana.", **options):
    async with project.open(**options) as harness:
        return await harness.run("support", goal, actor=ANA)


async def decide(project, **changes):
    async with project.open() as harness:
        return await harness.decide("infra", request(**changes), actor=ANA)


def output_limit(sent):
    body = sent.body | sent.body.get("inferenceConfig", {}) | sent.body.get("generationConfig", {})
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens", "maxOutputTokens")
    return next(body[name] for name in names if name in body)
