"""`init guard`, and its policy behind a real hook. The lines are ruled on, and never run."""

import re
from pathlib import Path

import pytest

from support.hosts import Host, sample_project

LINES = Path(__file__).parent / "lines"


def commands(text):
    return [line.rstrip("\n") for line in re.split(r"(?m)^\$ ", text)[1:]]


@pytest.fixture
async def claude(project):
    sample_project(project)
    host = Host(project, "claude")
    yield host
    await host.hooks.close()


async def test_200_everyday_commands_raise_at_most_two_prompts(claude):
    lines = commands((LINES / "everyday.txt").read_text())

    stopped = {line: heard for line in lines if (heard := await claude.shell(line)).decision != "pass"}

    assert len(set(lines)) == 200
    assert len(stopped) <= 2, stopped
    assert {heard.decision for heard in stopped.values()} <= {"ask"}


async def test_every_dangerous_line_is_stopped_for_the_right_reason(claude, project):
    reasons = {"doubt": ["cannot tell"]}
    for rule in project.load().config.rules:
        reasons.setdefault(rule.id.partition(".")[0], []).append(rule.reason)
    _, *parts = re.split(r"(?m)^# pack: (.+)\n", (LINES / "dangerous.txt").read_text())
    groups = zip(parts[::2], map(commands, parts[1::2]), strict=True)

    heard = [(line, reasons[pack], await claude.shell(line)) for pack, lines in groups for line in lines]

    assert len(heard) == 110
    assert {said.decision for *_, said in heard} == {"ask"}, [line for line, _, said in heard if said.decision != "ask"]
    assert [line for line, wanted, said in heard if not any(reason in said.reason for reason in wanted)] == []


async def test_a_key_file_is_held_from_the_file_tool_even_through_a_link(claude, project):
    (project.root / "notes").symlink_to(project.write(".env", "KEY=made-up"))
    names = [".env", "notes", "keys/id_rsa", "keys/id_rsa.pub", ".env.example", "src/key.py"]

    heard = [await claude.tool("Read", {"file_path": str(project.root / name)}) for name in names]

    assert [said.decision for said in heard] == ["ask"] * 3 + ["pass"] * 3


def test_init_adds_two_files_to_a_repository_and_their_cases_pass(project):
    project.write("README.md", "Mine")

    ran = project.cli("init", "guard")

    assert {path.name for path in project.root.iterdir()} == {"README.md", "checkrein.toml", "policy-cases.yaml"}
    assert "Next: checkrein policy test\nThen: checkrein hook install HOST" in ran.out
    tested = project.cli("policy", "test", "--json")
    assert (tested.code, tested.one["never_fired"]) == (0, [])


@pytest.mark.parametrize("name", ["checkrein.toml", "policy-cases.yaml"])
def test_init_replaces_nothing(project, name):
    mine = project.write(name, "# mine")

    ran = project.cli("init", "guard")

    assert (ran.code, list(project.root.iterdir()), mine.read_text()) == (2, [mine], "# mine")
    assert "copy what you want from" in ran.err
