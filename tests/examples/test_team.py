"""The till's team, with its script, and the real ruff, mypy and pytest in the sandbox."""

import re
import shutil

import pytest

from support.projects import ROOT
from support.teams import git


@pytest.fixture
def till(project):
    ignore = shutil.ignore_patterns(".checkrein", "__pycache__", ".*_cache")
    shutil.copytree(ROOT / "examples" / "team", project.root, ignore=ignore, dirs_exist_ok=True)
    git(project, "init", "--quiet", "--initial-branch", "main")
    git(project, "add", "--all")
    git(project, "commit", "--quiet", "--message", "Add the till")
    return project


def test_the_demand_goes_as_the_readme_says(till):
    demand = re.search(r"^> (.+)", (till.root / "README.md").read_text(), re.MULTILINE)[1]
    assert f"DEMAND ?= {demand}\n" in (ROOT / "Makefile").read_text()
    planned = till.cli("run", "product", demand, "--json").one
    assert (planned["complexity"], "cost opposes" in planned["minutes"]) == ("complex", True)
    held = till.cli("approve", *planned["approvals"], "--resume", "--json").one
    assert [task["status"] for task in held["tasks"]] == ["done", "done", "unfinished"]
    assert "+def test_an_unknown_code_is_refused" in till.cli("approvals").out

    done = till.cli("approve", *held["approvals"], "--resume", "--json").one

    assert done["status"] == "done", done["reason"]
    changed = ["docs/till.md", "src/till/discounts.py", "src/till/receipt.py", "tests/test_discounts.py"]
    assert git(till, "diff", "--name-only", f"main...{done['branch']}").split() == changed
    assert git(till, "status", "--porcelain") == ""
    log = till.cli("show", done["run"]).out
    for line in ("by the rules (money)", "engineer/1: gate types: failed", "interface_designer/2: write_file: reject"):
        assert line in log
    assert all(f"whole: gate {gate}: passed" in log for gate in ("lint", "types", "tests"))


def test_the_commented_line_puts_a_hosted_model_in_the_place_of_the_script(till):
    till.config.write_text(re.sub(r"(?m)^main = .*\n", "", till.config.read_text()).replace("# main = ", "main = "))
    manifest = till.cli("manifest", "product", "--json").one
    models = [*manifest["models"], *manifest["team"]["heavy_models"]]
    assert [(model["host"], model["price"]) for model in models] == [("api.anthropic.com", None)] * 2


def test_the_demand_survives_a_no_to_the_tester_s_write(till):
    planned = till.cli("run", "product", "Add discount codes.", "--json").one
    held = till.cli("approve", *planned["approvals"], "--resume", "--json").one
    ended = till.cli("reject", *held["approvals"], "--resume", "--json").one
    assert "the script has no line" not in ended["reason"]
    assert [task["status"] for task in ended["tasks"]][:2] == ["done", "done"]
    assert ended["status"] == "unverified", ended["reason"]


def test_the_demand_survives_a_plan_that_is_sent_back_and_edited(till):
    planned = till.cli("run", "product", "Add discount codes.", "--json").one
    for reason in ("Smaller, please.", "Smaller still."):
        planned = till.cli("reject", *planned["approvals"], "--revise", "--reason", reason, "--resume", "--json").one
    plan = till.cli("approvals", "--json").one["args"]
    manual = plan["tasks"][1]
    plan["tasks"] = [manual, manual | {"id": "more", "title": "Add a chapter"}]
    edit = till.write(".checkrein/edit.json", plan)
    ended = till.cli("approve", *planned["approvals"], "--edit", edit, "--resume", "--json").one
    assert "the script has no line" not in till.cli("show", ended["run"]).out
    assert (ended["status"], [task["status"] for task in ended["tasks"]]) == ("unverified", ["done", "unverified"])
