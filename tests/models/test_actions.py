"""Agents on a model that has no tools of its own."""

import json
import shlex

import pytest

from checkrein.config import ModelConfig
from checkrein.core.contracts import Contract
from checkrein.core.prompts import Message, Prompt, ToolSchema
from checkrein.models import connect, readiness
from checkrein.models.actions import uses_actions
from checkrein.testing import ScriptedModel, temporary_harness

from support.agents import agent, effects
from support.projects import ANA

MAIL = '{"tool": "send_mail", "args": {"to": "ana@shop.example"}}'
DONE = '{"answer": "All done."}'
TOTAL = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


def play(project, *lines, **settings):
    model = ScriptedModel(*lines)
    with temporary_harness(agent(project, model="native_tools = false", **settings).config, model=model) as harness:
        return harness.run_sync("support", "Help Ana.", actor=ANA), model.prompts


def fits(prompt, action):
    return not Contract(prompt.schema).check(action)[1]


@pytest.mark.parametrize(
    ("use", "native", "expected"),
    [
        ("local:a/b", None, True),
        ("ollama:qwen3", None, False),
        ("ollama:qwen3", False, True),
        ("local:a/b", True, False),
    ],
)
def test_actions_are_the_default_only_for_a_local_model(use, native, expected):
    assert uses_actions(ModelConfig(use=use, native_tools=native)) is expected


async def test_readiness_still_fetches_nothing_for_a_local_model(tmp_path):
    config = ModelConfig(use="local:nobody/nothing")
    assert "fetched on first use" in await readiness(connect("main", config, tmp_path), config, tmp_path)


@pytest.mark.parametrize("written", [MAIL, f"```json\n{MAIL}\n```"])
def test_an_action_runs_and_the_model_sees_only_plain_messages(project, written):
    result, [first, second] = play(project, written, DONE)
    assert (result.status, result.output) == ("done", "All done.")
    assert effects(project) == [["send_mail", "ana@shop.example"]]
    assert [(m.role, m.text.splitlines()[0]) for m in second.messages] == [
        ("user", "Help Ana."),
        ("model", MAIL),
        ("user", "Result: sent"),
    ]
    assert not second.tools
    assert not any(m.calls or m.answers for m in second.messages)
    assert first.instructions == second.instructions
    assert "lookup: Find an order." in first.instructions


@pytest.mark.parametrize(
    "line",
    [
        "",
        "I have sent the mail.",
        '"I have sent the mail."',
        MAIL[:-2],
        {"text": MAIL, "stop": "cut_off"},
        {"text": DONE, "stop": "cut_off"},
        f"{MAIL}\n{DONE}",
        f"[{MAIL}]",
        '{"to": "ana@shop.example"}',
        '{"tool": "send_mail"}',
        '{"tool": "send_mail", "args": "{\\"to\\": \\"a\\"}"}',
        '{"tool": "send_mail", "args": {"to": "a", "to": "b"}}',
        '{"tool": "send_mail", "args": {"to": 7}}',
        '{"tool": "send_mail", "args": {"to": "a"}, "answer": "Sent."}',
        '{"tool": "sendmail", "args": {"to": "a"}}',
        '{"answer": 7}',
        '{"answer": " "}',
    ],
)
def test_a_reply_that_is_no_valid_action_runs_nothing_and_the_model_is_told(project, line):
    result, [_, second] = play(project, line, DONE)
    assert (result.output, result.steps, effects(project)) == ("All done.", 2, [])
    assert "Error: " in second.messages[-1].text or "cannot be used" in second.messages[-1].text
    assert [m.role for m in second.messages] in (["user"], ["user", "model", "user"])


def test_the_final_answer_counts_only_inside_an_action_and_within_its_contract(project):
    project.write("total.json", TOTAL)
    lines = '{"total": 1}', '{"answer": {"total": "two"}}', '{"answer": {"total": 3}}'
    result, prompts = play(project, *lines, flow='answer = "total.json"')
    assert (result.output, result.steps) == ({"total": 3}, 3)
    assert [fits(prompts[0], json.loads(line)) for line in lines] == [False, False, True]


async def test_each_schema_keeps_its_own_references(tmp_path):
    def using(kind):
        properties = {"default": {"$ref": "#/$defs/It"}, "next": {"$ref": "#"}}
        return {"$id": "urn:it", "type": "object", "properties": properties, "$defs": {"It": {"type": kind}}}

    script = ScriptedModel(DONE)
    tools = [ToolSchema("count", "", using("integer")), ToolSchema("name", "", using("string"))]
    model = connect("main", ModelConfig(use=script, native_tools=False), tmp_path)
    await model.send(Prompt("", [Message("user", "Go.")], using("boolean"), tools))
    for value, fitting in [(1, [True, False, False]), ("a", [False, True, False]), (True, [False, False, True])]:
        args = {"next": {"default": value}}
        actions = {"tool": "count", "args": args}, {"tool": "name", "args": args}, {"answer": args}
        assert [fits(script.prompts[0], action) for action in actions] == fitting


def test_paging_becomes_possible_once_a_result_is_cut(project):
    page = {"tool": "read_more", "args": {"result": "1.1", "offset": 100}}
    code = "@tool(read_only=True)\ndef story() -> str:\n    return 'a' * 100 + 'the end'\n"
    lines = '{"tool": "story", "args": {}}', json.dumps(page), DONE
    _, prompts = play(project, *lines, tools=["story"], code=code, flow="result_chars = 100")
    assert [fits(prompt, page) for prompt in prompts] == [False, True, True]
    assert prompts[-1].messages[-1].text.startswith("Result: the end\n")


@pytest.mark.parametrize(("flow", "last"), [("", DONE), ('answer = "total.json"', '{"answer": {"total": 3}}')])
def test_the_size_that_money_is_reserved_by_covers_all_that_is_sent(project, flow, last):
    project.write("total.json", TOTAL)
    lines = [MAIL, "{}", "Hm.", *(f'{{"tool": "lookup", "args": {{"order": {n}}}}}' for n in range(7)), last]
    result, prompts = play(project, *lines, flow=flow)
    assert result.status == "done"
    for prompt in prompts:
        sent = prompt.instructions + json.dumps(prompt.schema) + "".join(m.text for m in prompt.messages)
        assert len(sent.encode()) <= prompt.size


def test_an_agent_without_tools_answers_in_plain_text(project):
    result, [prompt] = play(project, "Hello.", tools=[])
    assert (result.output, prompt.instructions, prompt.schema) == ("Hello.", "Help the customer.", None)


def test_the_local_model_completes_the_task_that_init_writes(project):
    step = project.cli("init", "agent", "--json").one["next"]
    result = project.cli(*shlex.split(step)[1:], "--json").one
    assert (result["status"], result["verified"]) == ("done", True)
    assert ("count_stock", "done") in [(call["tool"], call["status"]) for call in result["history"]]
