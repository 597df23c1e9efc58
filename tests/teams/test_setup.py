"""Getting a team to work: `init`, `carry`, `setup`, the base, `check --sandbox`, and what roles are told."""

import json
import tomllib

import pytest

from support.agents import call, calls, final
from support.projects import ANA
from support.teams import TEST, amend, approved, by, changed, git, heard, proposed, runs, simple, task, watched, writes

NEEDS_A_VERSION = "from src._version import VERSION\nassert VERSION == 1\n"


def commit(project, files):
    for name, text in files.items():
        project.write(name, text)
    git(project, "add", "--all")
    git(project, "commit", "--quiet", "--message", "More")
    return project


def versioned(project, *lines, **settings):
    simple(project, *lines, **settings)
    return commit(project, {".gitignore": "*.jsonl\n_version.py\n", "src/__init__.py": NEEDS_A_VERSION})


def test_check_in_the_sandbox_shows_what_a_team_would_meet(project):
    versioned(project).write("src/_version.py", "VERSION = 1\n")
    assert project.load().check_sync(actor=ANA).status == "done"
    inside = project.cli("check", "--sandbox")
    assert inside.code == 1
    assert "No module named 'src._version'" in inside.out

    amend(project, 'repo = "."', 'carry = ["src/_version.py"]')

    assert project.load().check_sync(actor=ANA, sandbox=True).status == "done"
    assert not any((project.root / ".checkrein/teams").iterdir())


def test_with_no_team_the_check_runs_in_the_workspace_behind_its_walls(project, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "file").touch()
    project.config.write_text(f"[gates.sees]\nkind = 'command'\nrun = 'test -e {outside}'\ninputs = '*.toml'")
    assert project.load().check_sync(actor=ANA).status == "done"
    assert project.load().check_sync(actor=ANA, sandbox=True).status == "unverified"


@pytest.mark.parametrize("setting", ['carry = "src/_version.py"', 'setup = "echo VERSION = 1 > src/_version.py"'])
async def test_an_ignored_file_is_kept_as_it_was_and_is_not_delivered(project, setting):
    lines = runs("engineer", "python -c 'import src' && echo VERSION = 2 > src/_version.py && echo > src/a.py")
    versioned(project, *lines, team=setting).write("src/_version.py", "VERSION = 1\n" * ("carry" in setting))
    done = await approved(project.load())
    assert (done.status, changed(project, done.branch)) == ("done", ["src/a.py"])


async def test_what_setup_installs_is_read_only_and_on_the_path(project):
    tool = "mkdir -p node_modules/.bin && printf '#!/bin/sh\\\\ntouch node_modules/.cache/x' > node_modules/.bin/lint"
    setup = f'setup = """python -m venv --without-pip .venv && {tool} && chmod +x node_modules/.bin/lint"""'
    line = "python -c 'import sys; print(sys.prefix)'; echo > src/a.py; python -c 'open(\"node_modules/x\", \"w\")'"
    steps = calls(call("shell", command=line), call("read_file", path="node_modules/.bin/lint"))
    simple(project, *by("engineer", steps, final()), team=setup)
    harness, prompts = watched(amend(project, 'run = "python', 'run = "lint && python'))
    done = await approved(harness)
    assert (done.status, changed(project, done.branch)) == ("done", ["src/a.py"])
    said = heard(prompts, "engineer")
    assert all(text in said for text in (f"{project.root}/.venv\n", "Read-only file system", "#!/bin/sh"))


async def test_a_lent_node_modules_can_be_run_and_read_but_leads_nowhere_else(project, tmp_path_factory):
    (diary := tmp_path_factory.mktemp("outside") / "diary").write_text("dear diary")
    reads = [call("read_file", path=f"node_modules/{name}") for name in (".bin/lint", "link", "own/prices.py")]
    lines = [
        *by("engineer", calls(*reads, call("search_files", text="sh", path="node_modules"))),
        *writes("engineer", "src/a.py", ""),
    ]
    simple(project, *lines, more="[sandbox]\nread = ['node_modules']")
    project.write("node_modules/lint/main", "#!/bin/sh\n")
    (modules := project.root / "node_modules").joinpath("lint/main").chmod(0o755)
    (modules / ".bin").mkdir()
    for name, to in {".bin/lint": "../lint/main", "link": diary, "own": "../src"}.items():
        (modules / name).symlink_to(to)
    project.write("src/prices.py", "uncommitted")
    harness, prompts = watched(amend(project, 'run = "python', 'run = "lint && python'))
    assert (await approved(harness)).status == "done"
    program, link, own, found = [one.text for one in prompts[-1].messages if one.role == "tool"][:4]
    assert (program, "outside the workspace" in link, own[:9]) == ("#!/bin/sh\n", True, "def total")
    assert "node_modules/lint/main:1: #!/bin/sh" in found


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('repo = "."', 'setup = "echo no mirror; exit 7"', "exited with 7.\nno mirror"),
        ('repo = "."', 'carry = "src/_version.py"', "matches no file"),
        ('repo = "."', 'carry = "loose.txt"', "git does not ignore"),
        ('run = "python', 'run = "missing-runner', "missing-runner: command not found"),
    ],
)
async def test_gates_that_cannot_run_end_a_demand_before_any_model_is_asked(project, old, new, cause):
    simple(project).write("loose.txt", "")
    harness, prompts = watched(amend(project, old, new))
    ended = await harness.run("product", "Add a constant.", actor=ANA)
    assert (ended.status, ended.cause, prompts) == ("failed", "base", [])
    assert cause in ended.reason


async def test_a_missing_program_that_a_role_may_write_only_makes_the_base_red(project):
    harness, _ = watched(amend(simple(project), 'run = "python', 'run = "./src/tool --self-test && python'))
    assert "./src/tool" in (await harness.approval((await proposed(harness)).approvals[0])).preview["red_base"]


async def test_a_red_base_is_told_to_the_planner_and_the_approver(project):
    commit(simple(project), {"src/prices.py": "def total(prices):\n    return 0\n"})
    harness, prompts = watched(project)
    held = await proposed(harness)
    assert "already fail" in held.reason
    assert "0 != 3" in (await harness.approval(held.approvals[0])).preview["red_base"]
    # The runner names the file by where the sandbox shows it.
    assert "- tests/test_prices.py:9: test_total" in heard(prompts, "architect")
    kinds = [event["kind"] for event in (await harness.show(held.run))["events"]]
    assert kinds.index("checked") < kinds.index("asked")


async def test_a_role_is_told_its_rules_and_the_repositorys_notes(project):
    simple(
        project, *runs("engineer", "git log --format=%s | tail -1; echo > src/a.py"), team="commands = ['git', 'tail']"
    )
    (project.root / "CLAUDE.md").symlink_to("docs/notes.md")
    commit(project, {"docs/notes.md": "Prices are in cents."})
    harness, prompts = watched(project)
    assert (await approved(harness)).status == "done"
    told = prompts[-1].instructions
    expected = ["only: src/**", "python, git, tail", "tests (`python -m unittest", "30 steps", "a person: tests/**"]
    assert [text for text in expected if text not in told] == []
    assert "CLAUDE.md" in told
    assert all("Prices are in cents." in heard(prompts, speaker) for speaker in ("architect", "engineer"))
    assert "exit 0\nStart" in heard(prompts, "engineer")


@pytest.mark.parametrize(
    ("made", "status"),
    [
        ([call("write_file", path="tests/test_new.py", content=text) for text in ("", TEST)], "done"),
        ([call("write_file", path="tests/test_prices.py", content=TEST + "\n")], "waiting"),
        ([call("write_file", path="tests/more/conftest.py", content="")], "waiting"),
        (
            [call("shell", command='python -c \'import os; os.rename("tests/test_prices.py", "tests/test_b.py")\'')],
            "waiting",
        ),
    ],
)
async def test_a_new_test_is_free_and_any_other_change_to_the_tests_is_not(project, made, status):
    simple(project, *by("tester", calls(*made), final()), tasks=[task("a", "tester")], team="commands = 'python'")
    result = await approved(
        amend(project, 'protect = ["tests/**"]', 'protect = "tests/**"\nallow_new = "tests/**"').load()
    )
    assert result.status == status


def fitted(project, files):
    git(project, "init", "--quiet")
    commit(project, files)
    assert project.cli("init", "team", "--json").one["next"] == "checkrein check --sandbox"
    project.load()
    return tomllib.loads(project.config.read_text())


def test_init_fits_a_python_project_so_that_it_is_green_at_once(project):
    test = "import unittest, shop\nclass Shop(unittest.TestCase):\n    def test_it(self): pass\n"
    files = {
        "setup.py": "",
        ".gitignore": "_version.py",
        "shop/__init__.py": "from . import _version",
        "shop/_version.py": "",
    }
    settings = fitted(project, files | {"test/test_shop.py": test})
    team = settings["teams"]["product"]
    assert settings["gates"]["tests"]["run"] == "python -m unittest discover test"
    assert (team["carry"], team["roles"]["engineer"]["writes"]) == (["shop/_version.py"], ["shop/**", "test/**"])
    assert project.cli("check", "--sandbox").code == 0


def test_init_fits_a_node_project(project):
    package = {"scripts": {"test": "vitest run", "posttest": "npm audit"}, "devDependencies": {"vitest": "4"}}
    settings = fitted(project, {"package.json": "\ufeff" + json.dumps(package), "lib/a.js": "", "test/a.js": ""})
    gate, team = settings["gates"]["tests"], settings["teams"]["product"]
    assert (gate["run"], settings["sandbox"]["read"][0]) == ("npm test --ignore-scripts", "node_modules")
    assert {"test/**", "**/package.json"} <= {*gate["protect"]}
    assert team["roles"]["engineer"]["writes"][:2] == ["lib/**", "test/**"]
    assert "npm" in team["commands"]
    assert "python" not in team["commands"]
