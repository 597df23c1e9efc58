"""Ranges, searches, several edits at once, and long output."""

import pytest

from checkrein.tools.workspace import search as searching

from support.agents import call
from support.workspaces import read, shell, work

CODE = "def total(prices):\n    return sum(prices)\n\n\ndef mean(prices):\n    return total(prices) / len(prices)\n"


def search(**args):
    return call("search_files", **args)


def edit(*pairs):
    return call("edit_file", path="a.py", edits=[{"old": old, "new": new} for old, new in pairs])


def test_a_range_has_line_numbers(project):
    (project.root / "a.py").write_bytes(b"\xef\xbb\xbf" + CODE.replace("\n", "\r\n").encode())
    ranges = [{"to_line": 2}, {"from_line": 6, "to_line": 99}, {"from_line": 7}]
    start, end, beyond = work(project, *(call("read_file", path="a.py", **one) for one in ranges)).said
    assert start == "1\tdef total(prices):\n2\t    return sum(prices)\n[The file has 6 lines.]"
    assert end == "6\t    return total(prices) / len(prices)"
    assert "has 6 lines" in beyond


def test_a_source_file_comes_at_once_unless_a_size_is_set(project):
    project.write("a.py", text := CODE * 300)
    assert work(project, read("a.py")).said == [text]
    assert "Cut at 4000" in work(project, read("a.py"), flow="result_chars = 4000").said[0]


def test_a_pattern_is_found_with_its_context(project):
    project.write("a.py", CODE)
    asked = [search(pattern=r"^def \w+", context=1), search(pattern="TOTAL"), search(pattern="("), search(text="SUM(")]
    found, other_case, broken, plain = work(project, *asked).said
    assert found.split("\n") == [
        "a.py:1: def total(prices):",
        "a.py-2-     return sum(prices)",
        "--",
        "a.py-4- ",
        "a.py:5: def mean(prices):",
        "a.py-6-     return total(prices) / len(prices)",
    ]
    assert other_case == "[Nothing was found.]"
    assert "not a regular expression" in broken
    assert plain == "a.py:2:     return sum(prices)"


def test_a_pattern_that_would_take_too_long_is_refused(project, monkeypatch):
    monkeypatch.setattr(searching, "MOST_SECONDS", 0.05)
    project.write("a.txt", "a" * 60 + "!")
    slow, large = work(project, search(pattern="^(a|aa)+$"), search(pattern="(a{9999}){9999}")).said
    assert "simpler pattern" in slow
    assert "too large" in large


def test_a_search_leaves_out_what_git_ignores(project):
    (project.root / ".gitignore").write_bytes(b"\xef\xbb\xbfbuild/\r\n*.log\r\n/top.txt\r\n!\r\n")
    project.write("src/.gitignore", "!kept.log\nmade.py\n")
    for name in (
        "build/a.log",
        "a.log",
        "top.txt",
        "made.py",
        "src/top.txt",
        "src/kept.log",
        "src/b.log",
        "src/made.py",
    ):
        project.write(name, "needle")
    said = work(project, *(search(pattern="^needle", path=path) for path in (".", "src", "build"))).said
    assert [[line.partition(":")[0] for line in one.split("\n")] for one in said] == [
        ["made.py", "src/kept.log", "src/top.txt"],
        ["src/kept.log", "src/top.txt"],
        ["build/a.log"],
    ]


def test_several_edits_are_made_in_order_and_all_or_none(project):
    project.write("a.py", CODE)
    calls = [edit(("mean", "average"), ("missing", "")), edit(("mean", "middle"), ("middle(", "centre("))]
    failed, _, empty = work(project, *calls, call("edit_file", path="a.py")).said
    assert "edit 2" in failed
    assert "give old and new" in empty
    assert (project.root / "a.py").read_text() == CODE.replace("mean", "centre")


@pytest.mark.parametrize(("new", "status"), [("eval(prices)", "rejected"), ("max(prices)", "done")])
def test_a_rule_on_an_edit_sees_each_of_several(project, new, status):
    project.write("a.py", CODE)
    rule = """[[rules]]\nid = "no-eval"\non = "edit_file"\nwhen = 'args.new.contains("eval")'\nthen = "reject"\n"""
    assert work(project, edit(("mean", "average"), ("sum(prices)", new)), more=rule).statuses == [status]
    assert ("average" in (project.root / "a.py").read_text()) == (status == "done")


@pytest.mark.parametrize("old", ["def mean(prices):\n\treturn total(prices)/len(prices)", "def meen(price):"])
def test_an_edit_that_misses_is_shown_the_nearest_text(project, old):
    project.write("a.py", CODE)
    assert "the nearest is:\n5\tdef mean(prices):" in work(project, edit((old, ""))).said[0]


def test_long_output_keeps_its_start_and_its_end_without_colour(project):
    line = r"printf '\033[31mfirst\033[0m\n'; seq 5000; printf '\033[1mlast\033[0m'; test -z $NO_COLOR"
    [said] = work(project, shell(line), flow="result_chars = 1000").said
    assert said.startswith("exit 0\nfirst\n1\n")
    assert said.endswith("5000\nlast")
    assert "read_more" in said
    assert len(said) < 1200
