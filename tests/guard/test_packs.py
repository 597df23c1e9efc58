"""The shipped packs, and the facts about paths that they go by. The lines are ruled on, and never run."""

import tomllib

import pytest

from checkrein.core.plugins import RULE_PACKS
from checkrein.harness import project_of

from support.hosts import Host, git, sample_project
from support.projects import ANA
from support.workspaces import coder, shell, write


@pytest.fixture
def fired(project, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    sample_project(project)
    loaded = project_of(project.load())

    def rules(line):
        case = loaded.guard.example("shell", {"args": {"command": line}, "actor": ANA.for_rules()})
        ruling = loaded.kernel.policy.rule(case.target, case.values)
        assert [rule.error for rule in ruling.fired if rule.error] == []
        return ruling.rules

    return rules


@pytest.mark.parametrize("name", RULE_PACKS.built_in)
def test_each_rule_fires_on_its_examples_and_no_rule_on_their_opposites(name, fired):
    pack = tomllib.loads(RULE_PACKS.get(name).load()().read_text())

    assert [rule["id"] for rule in pack["rules"]] == list(pack["examples"])
    assert all(id.startswith(f"{name}.") and one["asks"] and one["passes"] for id, one in pack["examples"].items())
    missed = [line for id, one in pack["examples"].items() for line in one["asks"] if id not in fired(line)]
    held = [(line, fired(line)) for one in pack["examples"].values() for line in one["passes"] if fired(line)]
    assert (missed, held) == ([], [])


def test_a_deletion_asks_just_while_git_could_not_bring_the_files_back(project, fired):
    lines = ["rm -rf src", f"rm -rf {project.root}/src", "cd src && rm *.py", "git checkout src/draft.py"]
    assert all(map(fired, lines))

    git(project.root, "add", "src")
    assert all(map(fired, lines))

    git(project.root, "commit", "-qm", "More")
    assert not any(map(fired, lines))


def test_what_a_line_moves_and_then_deletes_is_lost_too(fired):
    assert fired("mv notes.txt old && rm old") == ("files.delete-work",)


def test_a_glob_over_a_crowded_temporary_folder_asks_if_it_takes_in_the_project(project, fired, monkeypatch):
    monkeypatch.setattr("checkrein.files.path_facts.MOST_PATHS", 0)
    monkeypatch.setattr("tempfile.tempdir", str(project.root.parent))
    assert "files.delete-outside" in fired(f"rm -rf {project.root.parent}/*")


def test_a_nested_repository_is_asked_about_its_own_files(project, fired):
    project.write("lib/kept.py", "")
    git(project.root / "lib", "init", "-q")
    git(project.root / "lib", "add", "-A")
    git(project.root / "lib", "commit", "-qm", "Start")
    project.write("lib/new.py", "")

    assert [bool(fired(f"rm -r {path}")) for path in ("lib/kept.py", "lib/new.py", "lib")] == [False, True, True]


def test_adding_everything_asks_once_a_key_file_is_not_ignored(project, fired):
    project.write("api/.env.local", "KEY=made-up")

    assert (fired("git add ."), fired("git add src")) == (("secrets.commit",), ())


def test_git_is_asked_without_the_repositorys_own_configuration(project, fired):
    marker = project.root / "ran"
    git(project.root, "config", "core.fsmonitor", f"touch {marker}")
    git(project.root, "config", "filter.mine.clean", f"touch {marker}")
    project.write(".gitattributes", "* filter=mine\n")
    project.write("src/app.py", "other\n")
    index = (project.root / ".git" / "index").read_bytes()

    assert fired("rm src/app.py")
    assert (marker.exists(), (project.root / ".git" / "index").read_bytes()) == (False, index)


def test_an_index_that_git_cannot_read_means_a_person_is_asked(project, fired):
    project.write(".git/index", "damaged")

    assert fired("rm src/app.py") == ("files.delete-unknown",)


async def test_the_facts_are_on_record_so_a_replay_needs_no_files(project, fired):
    host = Host(project, "claude")
    heard = [(await host.shell(f"rm {name}")).decision for name in ("notes.txt", "src/app.py")]
    (project.root / "notes.txt").unlink()
    project.write("src/app.py", "changed")

    replay = await project.load().policy_replay()

    assert (heard, replay.judged, replay.unchanged) == (["ask", "pass"], 2, 2)


async def test_putting_the_policy_back_with_git_needs_a_person(project, fired):
    heard = await Host(project, "claude").shell("git checkout checkrein.toml")

    assert (heard.decision, "part of the guard" in heard.reason) == ("ask", True)


@pytest.mark.parametrize("line", ["uv run --no-default-groups pytest", "docker exec -it db bash", 'ssh web "$command"'])
async def test_an_everyday_wrapper_raises_no_doubt(project, fired, line):
    assert (await Host(project, "claude").shell(line)).decision == "pass"


@pytest.mark.parametrize(
    ("proposed", "rules"),
    [
        (shell("cp .env.example .env"), ["secrets.overwrite"]),
        (write(".env"), ["secrets.overwrite"]),
        (write("new.py"), []),
    ],
)
def test_the_packs_apply_to_an_agent_with_the_workspace(project, proposed, rules):
    sample_project(project)
    starter = project.config.read_text().partition("[guard]")[0]
    project.config.write_text(starter + coder(project, proposed).config.read_text())
    harness = project.load()

    harness.run_sync("coder", "Work.", actor=ANA)

    assert [rule for approval in harness.approvals_sync() for rule in approval.rules] == rules
