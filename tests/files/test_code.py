import sys

import pytest

from checkrein import ConfigError
from checkrein.files.code import Sources

from support.projects import ANA, Project, request


def acting(project, act):
    return project.decision(flow=f'act = "{act}"\nfloor = "auto_approve"')


@pytest.mark.parametrize("act", ["rollout/steps.py:apply", "rollout.steps:apply"])
def test_two_projects_in_one_process_each_get_their_own_code(tmp_path, act):
    harnesses = []
    for name in ("one", "two"):
        project = acting(Project(tmp_path / name), act)
        for folder in (".", "rollout"):
            project.write(f"{folder}/rollout_names.py", f"NAME = {name!r}")
        project.write("rollout/steps.py", "from rollout_names import NAME\ndef apply(request): return NAME")
        harnesses.append(project.load())
    assert [harness.decide_sync("infra", request(), actor=ANA).effect for harness in harnesses] == ["one", "two"]


def test_a_contract_and_the_function_that_imports_it_share_one_class(project):
    project.write("shapes.py", "from pydantic import BaseModel\nclass Request(BaseModel):\n    environment: str")
    project.write("deploy.py", "from shapes import Request\ndef apply(request): return isinstance(request, Request)")
    text = acting(project, "deploy.py:apply").config.read_text()
    project.config.write_text(text.replace("request.schema.json", "shapes.py:Request"))
    assert project.load().decide_sync("infra", {"environment": "staging"}, actor=ANA).effect is True


LOADING = "from pathlib import Path\nimport checkrein\nharness = checkrein.Harness.load(Path(__file__).parent)\n"
DEFINING = "def apply(request): return 1\n"


@pytest.mark.parametrize("act", ["one_file.py:apply", "one_file:apply"])
def test_an_application_in_one_file_can_load_the_project_that_names_it(project, act):
    project.write("one_file.py", f"{DEFINING}{LOADING}harness.close_sync()")
    assert acting(project, act).load().decide_sync("infra", request(), actor=ANA).effect == 1


def test_loading_above_the_named_code_says_to_load_below_it(project):
    project.write("one_file.py", LOADING + DEFINING)
    with pytest.raises(ConfigError, match='has no "apply" yet; load the project below its definition'):
        acting(project, "one_file.py:apply").load()


@pytest.mark.parametrize(("package", "source"), [("shopfront", ".names"), ("stockroom", "stockroom.names")])
def test_a_file_that_needs_its_package_is_told_its_dotted_name(project, package, source):
    project.write(f"{package}/names.py", "NAME = 'shop'")
    project.write(f"{package}/steps.py", f"from {source} import NAME\ndef apply(request): return NAME")
    with pytest.raises(ConfigError, match=rf"so write {package}\.steps:apply$"):
        acting(project, f"{package}/steps.py:apply").load()
    assert acting(project, f"{package}.steps:apply").load().decide_sync("infra", request(), actor=ANA).effect == "shop"


def test_types_that_are_imported_only_for_checking_are_not_needed(project):
    lazily = "from __future__ import annotations\n" if sys.version_info < (3, 14) else ""
    project.write("deploy.py", f"{lazily}def apply(request: Request, context: Context) -> Who: return context.actor.id")
    assert acting(project, "deploy.py:apply").load().decide_sync("infra", request(), actor=ANA).effect == ANA.id


def test_code_as_windows_saves_it_runs(project):
    (project.root / "deploy.py").write_bytes("def apply(request):\r\n    return 'é'\r\n".encode("utf-8-sig"))
    assert acting(project, "deploy.py:apply").load().decide_sync("infra", request(), actor=ANA).effect == "é"


@pytest.mark.parametrize(
    ("act", "code", "said"),
    [
        ("deploy.py", "", "write file.py:name"),
        ("gone.py:apply", "", "there is no file gone.py"),
        ("gone.module:apply", "", "No module named"),
        ("deploy.py:aply", "def apply(request): ...", 'did you mean "apply"'),
        ("deploy.py:apply", "apply = 1", "is not a function"),
        ("deploy.py:apply", "def apply(): ...", "must take"),
        ("deploy.py:apply", "\ndef apply(:", "line 2"),
        ("deploy.py:apply", "raise SystemExit(0)", "could not be imported"),
    ],
)
def test_code_that_cannot_be_used_fails_the_load(project, act, code, said):
    project.write("deploy.py", code)
    with pytest.raises(ConfigError, match=rf"checkrein.toml: decisions.infra.act: .*{said}"):
        acting(project, act).load()


def test_a_project_knows_its_own_imported_files_on_every_load_and_no_other_projects(tmp_path):
    def imported(name):
        (sources := Sources(tmp_path / name)).function("known_steps:apply")
        return {str(file.relative_to(tmp_path)) for _, file in sources.imported()}

    for name in ("one", "two"):
        Project(tmp_path / name).write("known_steps.py", f"import known_{name}\ndef apply(): ...")
        Project(tmp_path / name).write(f"known_{name}.py", "")
    for name in ("one", "one", "two", "one"):
        assert imported(name) == {f"{name}/known_steps.py", f"{name}/known_{name}.py"}
