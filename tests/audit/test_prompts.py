"""What each model call was sent, read back from the journal."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.agents import agent, call, calls, final
from support.attachments import png
from support.projects import Project
from support.rigs import Rig

TEXT = "@tool(read_only=True)\ndef text(size: int) -> dict:\n    return {'text': f'{size} ' * size}\n"


def as_sent(prompt):
    messages = [(one.role, one.text, [(c.id, c.tool, c.args) for c in one.calls]) for one in prompt.messages]
    return prompt.instructions, [(tool.name, tool.schema) for tool in prompt.tools], messages


def as_read(prompt):
    messages = [(one["role"], one["text"], [tuple(c.values()) for c in one["calls"]]) for one in prompt["messages"]]
    return prompt["instructions"], [(tool["name"], tool["schema"]) for tool in prompt["tools"]], messages


@pytest.mark.databases("sqlite")
@settings(max_examples=8)
@given(
    sizes=st.lists(st.sampled_from([0, 20, 300, 1500]), min_size=3, max_size=10),
    context=st.integers(3000, 6000),
    restart=st.integers(1, 4),
    native=st.booleans(),
)
def test_the_record_gives_back_what_was_sent_across_folds_and_restarts(
    tmp_path_factory, sizes, context, restart, native
):
    def line(size):
        return calls(call("text", size=size), text="Let me see. " * 5) if native else {"text": call("text", size=size)}

    model = f"context_tokens = {context}\nnative_tools = {str(native).lower()}"
    last, flow = final() if native else final({"answer": "Done."}), f"limits = {{ steps = {restart} }}"
    rig = Rig(
        Project(tmp_path_factory.mktemp("p")),
        *map(line, sizes),
        last,
        tools=["text"],
        code=TEXT,
        model=model,
        flow=flow,
    )
    run = rig.run().run
    rig.change(f"steps = {restart}", "steps = 99")
    rig.do("resume", run)
    assert list(map(as_read, rig.do("prompts", run))) == list(map(as_sent, rig.model.prompts))


def test_the_history_is_not_stored_again(project):
    lines = [calls(call("text", size=100 + step)) for step in range(30)]
    rig = Rig(project, *lines, final(), tools=["text"], code=TEXT, flow="limits = { steps = 99 }")
    events = rig.do("show", rig.run().run)["events"]
    stored = json.dumps(events)
    assert (stored.count("Help the customer."), stored.count("100 " * 100)) == (1, 1)
    assert max(len(json.dumps(event["content"])) for event in events[2:] if event["kind"] == "asked") < 200


def test_the_command_prints_each_part_once_without_secrets_or_control_characters(project, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2-hunter2")
    (project.root / "a.png").write_bytes(png())
    agent(project, calls(call("lookup", order=7)), final(), model="vision = true", more='[secrets.p]\nenv = "PASSWORD"')
    run = project.cli("run", "support", "Use hunter2-hunter2 \x1b[2J.", "--attach", "a.png", "--json").one["run"]
    out = project.cli("show", run, "--prompts").out
    parts = ("Help the customer.", "tool lookup", "Use [secret:p] \\x1b[2J.", "[with a.png]", "ana@shop.example")
    assert [out.count(part) for part in parts] == [1] * 5
    assert [len(line["messages"]) for line in project.cli("show", run, "--prompts", "--json").lines] == [1, 3]
    project.cli("audit", "prune", "--older-than", "0s")
    assert "pruned" in project.cli("show", run, "--prompts").err
