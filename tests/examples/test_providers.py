"""The requests of every example and template, through each provider's SDK to a server that is strict."""

import json
import re
import shlex

import pytest

from checkrein import Harness
from checkrein.cli.setup import FIRST_STEPS, TEMPLATES
from checkrein.core.money import Tokens
from checkrein.core.prompts import Message, Prompt, ToolCall
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.team.contracts import RATING
from checkrein.gates.judge import _VERDICT
from checkrein.harness import project_of
from checkrein.models.hosted import HostedModel

from support.projects import ROOT, answer
from support.providers import KINDS, Answer, Provider
from support.served import output_limit

pytestmark = pytest.mark.databases("sqlite")
CONFIGS = [*sorted(ROOT.glob("examples/*/checkrein.toml")), *sorted(TEMPLATES.glob("*/checkrein.toml"))]
THINKING = 3000
PIECES = {"pieces": [{"title": "Start", "minutes": 30}, {"title": "Finish", "minutes": 30}]}


@pytest.fixture(scope="module")
def prompts():
    """Each contract that is asked for without tools, and each agent's tools with a turn that has used one."""
    goal, contracts, found = Message("user", "Begin."), [RATING, _VERDICT], []
    for path in CONFIGS:
        project = project_of(Harness.load(path))
        contracts += [project.flows[name].answer for name in project.kernel.config.decisions]
        contracts += [project.flows[name].answer for name in project.kernel.config.capabilities]
        for agent in project.agents.flows.values():
            tools = AgentResources(project.kernel, agent.config, agent.answer, agent.toolbox.own, {}).schemas
            made = ToolCall("call_1", tools[0].name, "{}")
            messages = [goal, Message("model", "", (made,)), Message("tool", "Done.", answers=made)]
            found.append(Prompt(agent.instructions.text, messages, agent.answer and agent.answer.schema, tools))
    distinct = {repr(prompt.tools): prompt for prompt in found}
    return [*distinct.values(), *(Prompt("Answer.", [goal], contract.schema) for contract in contracts)]


@pytest.mark.parametrize("kind", KINDS)
async def test_no_provider_refuses_a_request(prompts, kind):
    with Provider(kind, default=Answer("Fine.")) as server:
        model = HostedModel("main", server.config(), None)
        replies = [(await model.send(prompt)).text for prompt in prompts]
        await model.close()
    assert replies == ["Fine."] * len(prompts)
    assert len(prompts) >= 10


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: f"{path.parent.parent.name}/{path.parent.name}")
def test_none_sets_an_output_limit_that_would_outlive_a_change_of_model(path):
    assert "max_output_tokens" not in path.read_text()


@pytest.mark.parametrize(
    ("template", "answers", "status"),
    [
        ("decision", [Answer(json.dumps(answer()))], "waiting"),
        ("capability", [Answer(json.dumps(PIECES))], "suggested"),
        ("agent", [Answer(calls=[("count_stock", {"item": "pears"})]), Answer("12 pears.")], "done"),
    ],
)
@pytest.mark.parametrize("kind", ["anthropic", "openai"])
def test_a_template_works_with_a_model_that_thinks_first(project, kind, template, answers, status):
    replies = iter(answers)

    def think_first(sent):
        if (allowed := output_limit(sent)) < THINKING:
            return Answer(stop="cut_off", tokens=Tokens(500, allowed))
        return next(replies)

    project.cli("init", template)
    with Provider(kind, default=think_first) as server:
        # Only the provider's own address has a list price.
        line = f'use = "{server.use}"\nbase_url = "{server.url}"\nprice = {{ input = 5, output = 25 }}'
        project.config.write_text(re.sub("^use = .*", line, project.config.read_text(), flags=re.MULTILINE))
        result = project.cli(*shlex.split(FIRST_STEPS[template]), "--json").one
    assert (result["status"], len(server.requests)) == (status, len(answers))
