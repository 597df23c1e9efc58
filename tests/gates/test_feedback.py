"""A failed gate says what the error was. Python's tools are run; Node's output was recorded from the named releases."""

from pathlib import Path

import pytest

from checkrein.gates.verdict import format_failures

from support.projects import ANA

RECORDED = Path(__file__).with_name("outputs")
BROKEN = """
import unittest


class Prices(unittest.TestCase):
    def test_total(self):
        print("the basket is open")
        [1][5]
"""
MISSING = "ModuleNotFoundError: No module named 'missing_module'"
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q"


def check(project, line, more=""):
    project.config.write_text(f"[gates.tests]\nkind = 'command'\nrun = '{line}'\n{more}")
    [result] = project.load().check_sync(actor=ANA).gates
    return result


def headlines(result):
    return {one.file: (one.line, one.message.partition("\n")[0]) for one in result.findings}


@pytest.mark.parametrize(
    ("line", "more"),
    [
        (f"{PYTEST} --continue-on-collection-errors", ""),
        (f"{PYTEST} --continue-on-collection-errors --junitxml report.xml", "junit = 'report.xml'"),
        ("python -m unittest", ""),
    ],
)
def test_a_python_runner_gives_each_error_with_its_place(project, line, more):
    project.write("test_a.py", "import missing_module\n")
    project.write("test_b.py", BROKEN)
    found = headlines(check(project, line, more))
    assert found.keys() == {"test_a.py", "test_b.py"}
    assert found["test_a.py"][0] == 1
    assert found["test_a.py"][1].endswith(MISSING)
    assert "test_total" in found["test_b.py"][1]
    assert found["test_b.py"][1].endswith("IndexError: list index out of range")


def test_an_error_outside_any_test_is_told(project):
    project.write("conftest.py", "import missing_module\n")
    assert MISSING in format_failures([check(project, PYTEST)])


def test_the_error_outlasts_a_long_trace_and_much_output(project):
    project.write(
        "test_a.py", "def test_a():\n    print('noise\\n' * 500)\n" + "    x = 1\n" * 300 + "    assert x == 2\n"
    )
    assert "test_a: assert 1 == 2" in format_failures([check(project, PYTEST)])


def test_the_cases_of_one_test_share_a_trace(project):
    project.write(
        "test_a.py", "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n):\n    assert n == 0\n"
    )
    told = format_failures([check(project, PYTEST)])
    assert told.count("def test_a") == 1
    assert told.endswith("test_a.py:4: test_a[2]: assert 2 == 0")


def test_checkers_give_their_messages_also_beside_failed_tests(project):
    project.write("test_a.py", "import os\n\n\ndef test_a() -> None:\n    count: int = 'one'\n    assert not count\n")
    told = format_failures([check(project, f"ruff check --isolated .; mypy --cache-dir=/dev/null .; {PYTEST}")])
    assert "test_a.py:1: F401" in told
    assert "test_a.py:5: error: Incompatible types in assignment" in told
    assert "test_a.py:6: test_a: AssertionError" in told


def test_a_pass_notes_the_runners_count(project):
    project.write("test_a.py", "def test_a():\n    pass\n")
    assert check(project, PYTEST).note == "1 passed"


def replay(project, name, to):
    for file in ("a.test.js", "b.test.js", "a.ts"):
        project.write(file, "")
    (project.root / to).write_text((RECORDED / f"{name}.txt").read_text().replace("/project", str(project.root)))


@pytest.mark.parametrize(
    ("name", "line", "error"),
    [
        ("jest-30", 3, "Received: 3"),
        ("vitest-4", 4, "expected 3 to be 4"),
        ("node-20-tap", 4, "3 !== 4"),
        ("node-20-spec", 4, "3 !== 4"),
    ],
)
def test_a_node_runner_gives_each_error_with_its_place(project, name, line, error):
    replay(project, name, "printed")
    result = check(project, "cat printed; exit 1")
    found, told = headlines(result), format_failures([result])
    assert len(result.findings) == 2
    assert "Cannot find module './missing" in found["a.test.js"][1]
    assert found["b.test.js"][0] == line
    assert error in told
    assert "\x1b" not in told
    assert "node:internal/test_runner" not in told


def test_a_crash_that_nodes_junit_report_leaves_out_comes_from_the_output(project):
    replay(project, "node-20-spec", "printed")
    replay(project, "node-20-junit", "saved")
    told = format_failures([check(project, "cat printed; cp saved report.xml; exit 1", "junit = 'report.xml'")])
    assert "Cannot find module './missing'" in told
    assert "3 !== 4" in told


@pytest.mark.parametrize("name", ["tsc-7", "tsc-7-pretty"])
def test_typescript_keeps_the_lines_that_explain_an_error(project, name):
    replay(project, name, "printed")
    [finding] = check(project, "cat printed; exit 1").findings
    assert str(finding).startswith("a.ts:3: error TS2345")
    assert finding.message.endswith("Type 'string' is not assignable to type 'number'.")
