"""What is really sent: capped results, paging, and folds."""

from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support.agents import call, calls, final
from support.projects import Project
from support.rigs import Rig

TEXT = """
@tool(read_only=True)
def text(size: int, n: int = 0) -> str:
    return ("0123456789é" * (size // 11 + 1))[:size]
"""


def reading(project, *lines, context=128000, flow="limits = { steps = 99 }"):
    model = f"context_tokens = {context}\nmax_output_tokens = 100"
    return Rig(project, *lines, tools=["text"], code=TEXT, model=model, flow=flow)


def more(offset, result="1.1"):
    return call("read_more", result=result, offset=offset)


def sent(prompt):
    return [(message.role, message.text, message.calls, message.answers) for message in prompt.messages]


def test_two_megabytes_are_capped_and_marked_and_can_be_paged(project):
    rig = reading(project, calls(call("text", size=2_000_000)), calls(more(4000), more(1_999_000)), final())
    assert rig.run().status == "done"
    whole, (first, second, last) = ("0123456789é" * 200_000)[:2_000_000], rig.told()
    assert (
        first == whole[:4000] + '\n[Cut at 4000 of 2000000 characters. read_more(result="1.1", offset=4000) goes on.]'
    )
    assert second.startswith(whole[4000:8000] + "\n[Cut at 8000 ")
    assert last == whole[1_999_000:]
    assert rig.model.prompts[-1].size < 13_000


@pytest.mark.parametrize(("size", "cut"), [(100, False), (101, True)])
def test_the_cap_is_a_setting(project, size, cut):
    rig = reading(project, calls(call("text", size=size)), final(), flow="result_chars = 100")
    rig.run()
    assert ("[Cut at 100 " in rig.told()[0]) == cut


def test_a_long_error_is_capped_too(project):
    code = "@tool(read_only=True)\ndef loud():\n    raise ValueError('x' * 50_000)\n"
    rig = Rig(project, calls(call("loud")), final(), tools=["loud"], code=code)
    rig.run()
    assert len(rig.told()[0]) < 4100


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        (more(0, "9.9"), "no such result"),
        (more(0, "2.1"), "no such result"),
        (more(-1), "bad arguments"),
        (more("5"), "bad arguments"),
        (more(10**15), "nothing more"),
    ],
)
def test_a_bad_request_for_more_is_answered(project, asked, said):
    rig = reading(project, calls(call("text", size=50)), calls(asked), final())
    assert rig.run().status == "done"
    assert said in rig.told()[1]


def test_folds_are_rare_and_between_them_the_prefix_stays_and_a_folded_result_can_be_opened(project):
    lines = [calls(call("text", size=2000, n=n)) for n in range(60)]
    rig = reading(project, *lines, calls(more(0)), final(), context=16000)
    assert rig.run().status == "done"
    prompts = rig.model.prompts
    folds = sum(sent(after)[: len(before.messages)] != sent(before) for before, after in pairwise(prompts))
    assert 1 <= folds <= 5
    assert max(prompt.size for prompt in prompts) <= 3 * 16000
    assert all(prompt.tools == prompts[0].tools for prompt in prompts)
    assert any(text.startswith("[Folded away.") for text in rig.told())
    assert len(rig.told()[-1]) == 2000


def test_a_persons_message_outlasts_the_turns_around_it(project):
    lines = [calls(call("text", size=900, n=n)) for n in range(15)]
    rig = reading(project, final("Which?"), *lines, final(), context=1500)
    assert rig.do("resume", rig.run().run, message="The blue one.").status == "done"
    assert "The blue one." in rig.told("user")
    assert "Which?" not in rig.told("model")


def test_results_of_one_turn_that_do_not_fit_together_can_be_opened_one_at_a_time(project):
    turn = calls(*(call("text", size=4000, n=n) for n in range(7)))
    rig = reading(project, turn, calls(more(0, "1.7")), final(), context=8192)
    assert rig.run().status == "done"
    *marks, opened = rig.told()
    assert [mark[:13] for mark in marks] == ["[Folded away."] * 7
    assert len(opened) == 4000


def test_a_window_too_small_for_the_goal_is_a_limit_and_nothing_is_sent(project):
    rig = reading(project, final(), context=1000)
    result = rig.run("Read this. " * 500)
    assert (result.status, result.cause, rig.model.prompts) == ("limit", "context", [])


def past_cut_offs(rig, result):
    """Two cut-off answers in a row stop a run until a person resumes it."""
    while result.cause == "max_output_tokens":
        result = rig.do("resume", result.run)
    return result


@settings(max_examples=25)
@example(context=1500, turns=[[700], [], [], [1200, 300], [], [], [], [700]], restart=3)
@given(
    context=st.integers(500, 3000),
    turns=st.lists(st.lists(st.sampled_from([0, 300, 700, 1200]), max_size=3), min_size=6, max_size=14),
    restart=st.integers(1, 6),
)
def test_any_window_keeps_the_goal_and_each_call_with_its_result_and_a_resumed_run_sends_the_same(
    tmp_path_factory, context, turns, restart
):
    lines = [
        calls(*(call("text", size=size) for size in turn)) if turn else final("Cu", stop="cut_off") for turn in turns
    ]
    project = Project(tmp_path_factory.mktemp("window"))
    live = reading(project, *lines, final(), context=context)
    ended = past_cut_offs(live, live.run())
    resumed = reading(project, *lines, final(), context=context, flow=f"limits = {{ steps = {restart} }}")
    first = past_cut_offs(resumed, resumed.run())
    resumed.change(f"steps = {restart}", "steps = 99")
    last = past_cut_offs(resumed, resumed.do("resume", first.run))
    assert (last.status, last.cause) == (ended.status, ended.cause)
    assert ended.status == "done" or ended.cause == "context"
    assert list(map(sent, resumed.model.prompts)) == list(map(sent, live.model.prompts))
    for prompt in live.model.prompts:
        assert (prompt.instructions, prompt.messages[0].text) == ("Help the customer.", "Refund order 7.")
        assert prompt.size <= 3 * (context - 100)
        owed = []
        for message in prompt.messages:
            assert message.answers == (owed.pop(0) if owed else None)
            owed += message.calls
        assert owed == []
