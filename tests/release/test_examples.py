"""The examples of release 0.1, and the manifests that it wrote for them, work unchanged."""

import tarfile

import pytest
from release.sample import STORES

from support.projects import Project
from support.teams import git


@pytest.fixture
def example(tmp_path):
    with tarfile.open(STORES / "0.1.0" / "examples.tar.gz") as examples:
        examples.extractall(tmp_path, filter="data")
    return lambda name: Project(tmp_path / name)


@pytest.mark.parametrize("name", ["infra", "make-room", "news", "support", "team"])
def test_its_manifests_still_pass(example, name):
    project = example(name)
    assert list(project.root.glob("manifests/*.json"))
    checked = project.cli("manifest", "--check")
    assert checked.code == 0, checked


@pytest.mark.parametrize("name", ["infra", "support"])
def test_its_policy_cases_still_pass(example, name):
    assert example(name).cli("policy", "test").code == 0


def test_the_blogs_posts_still_pass_their_contract(example):
    assert example("blog").cli("check", "posts", "--json").one["status"] == "passed"


def test_the_help_desk_refunds_after_an_approval_and_undoes_it(example):
    shop = example("support")
    held = shop.cli("run", "tour", "My teapot and cups came broken.", "--input", "ticket.json", "--json").one
    done = shop.cli("approve", *held["approvals"], "--resume", "--json").one
    assert (held["status"], done["status"]) == ("waiting", "done")
    assert shop.cli("undo", done["run"], "--json").one["status"] == "undone"


def test_the_team_makes_its_plan(example):
    till = example("team")
    for words in ("init --initial-branch main", "add --all", "commit --message Start"):
        git(till, *words.split())
    planned = till.cli("run", "product", "Add discount codes to the receipt.", "--json").one
    assert (planned["status"], planned["complexity"]) == ("waiting", "complex")
