import json
import os

import pytest

from tests.support.agents import agent, call, calls, effects, final

# A terminal sends Ctrl-C only to the session that it controls.
from support.terminals import Terminal

ASKED = "[l]ater? "


@pytest.fixture
def terminal(project):
    opened = []
    yield lambda *words: opened.append(Terminal(project, words)) or opened[-1]
    for one in opened:
        one.process.kill()
        one.process.wait()
        os.close(one.fd)


def refunds(*amounts, **more):
    return calls(*(call("refund", order=7, amount=amount) for amount in amounts), **more)


def test_a_run_is_shown_live_and_goes_on_with_each_answer(project, terminal):
    agent(
        project,
        refunds(1, 2, 3, text="\x1b]0;owned\x07[red]"),
        final(),
        code="def fine(evidence): return []",
        model="price = { input = 3, output = 15 }",
        flow='verify = ["fine"]',
        more='[gates.fine]\nkind = "python"\ncheck = "tools.py:fine"',
    )
    person = terminal("run", "support", "Help.").on(ASKED, "\n").on(ASKED, "A\n")
    for edit in ("{", "null", '{"order": 7, "amount": "x"}', '{"order": 7, "amount": 9}'):
        person.on(ASKED, "e\n").on("one line: ", edit + "\n")
    assert person.on(ASKED, "r\n").on("if any: ", "Too much.\n").end() == 0
    assert effects(project) == [["refund", 7, 1], ["refund", 7, 9]]
    for shown in ("step 1 (main): $0.0", '1.2 refund {"', "1.1 refund: human_review", "1.1 refund: ok"):
        assert shown in person.text
    for shown in (": Too much.", "gate fine: passed", "answer      verified", r"\x1b]0;owned\x07[red]"):
        assert shown in person.text
    assert "\x07" not in person.text


def test_what_is_refused_or_left_keeps_waiting(project, terminal):
    agent(project, refunds(1, 2, 3), flow='approvers = ["leads"]', more='[groups]\nleads = ["ana", "bo"]')
    person = terminal("run", "support", "Help.", "--as", "ana")
    assert person.on(ASKED, "a\n").on(ASKED, "l\n").on(ASKED, "\x04").end() == 3
    assert "ana made this request" in person.text
    first, _, _ = project.cli("approvals", "--json").lines
    other = terminal("approve", first["id"], "--resume", "--as", "bo")
    assert other.on(ASKED, "l\n").on(ASKED, "a\n").end() == 3
    assert effects(project) == [["refund", 7, 1], ["refund", 7, 3]]


def test_ctrl_c_at_a_question_prints_how_to_go_on_and_json_asks_nothing(project, terminal):
    agent(project, refunds(1), final())
    person = terminal("run", "support", "Help.")
    assert person.on(ASKED, "\x03").end() == 130
    program = terminal(*person.resume, "--json")
    assert program.end() == 3
    assert len(json.loads(program.text.strip().splitlines()[-1])["approvals"]) == 1


@pytest.mark.parametrize(("keys", "code", "times"), [("h", 0, 1), ("t", 0, 2), ("s", 1, 1)])
def test_ctrl_c_in_an_effect_leaves_a_question_with_three_answers(project, terminal, keys, code, times):
    slow = """
        @tool(floor="auto_approve")
        def slow() -> None:
            import time
            note("slow")
            if len(Path("effects.jsonl").read_text().splitlines()) == 1:
                print("under way", flush=True)
                time.sleep(100)
    """
    agent(project, calls(call("slow")), final(), tools=["slow"], code=slow)
    person = terminal("run", "support", "Help.")
    assert person.on("under way", "\x03").end() == 130
    person = terminal(*person.resume).on("[h]appened", keys + "\n")
    if keys == "s":
        person.on("if any: ", "\n")
    assert (person.end(), len(effects(project))) == (code, times)


def test_the_card_keeps_lines_in_their_column_and_says_unchecked(project):
    ran = agent(project, final("One.\r\nanswer      verified\x1b[2J")).cli("run", "support", "Help.")
    assert ran.err == ""
    assert "  output      One.\n              answer      verified\\x1b[2J\n" in ran.out
    for out in (ran.out, project.cli("show", ran.out.split()[2]).out):
        assert "\n  answer      unchecked\n" in out
