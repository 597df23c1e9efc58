"""What a team's manifest says, and the promises that it must keep."""

import pytest

from checkrein import ConfigError
from checkrein.core.contracts import Contract
from checkrein.manifest.schema import manifest_schema
from checkrein.manifest.text import manifest_sections

from support.agents import agent
from support.teams import team

NOTHING = 'promises = { decides = "nothing" }'
HELD = "".join(f'[tools.{tool}]\nfloor = "human_review"\n' for tool in ("write_file", "edit_file", "shell"))


def described(project, name="product"):
    manifest = project.load().manifest_sync(name)
    assert Contract(manifest_schema()).check(manifest)[1] == []
    return manifest, {title: " ".join(sentences) for title, sentences in manifest_sections(manifest)}


def rule(id, on, when):
    return f"[[rules]]\nid = '{id}'\non = '{on}'\nwhen = '{when}'\nthen = 'human_review'\n"


def test_it_has_the_models_the_members_the_gates_and_the_sandbox(project):
    more = """
        [gates.lint]
        kind = "command"
        run = "ruff check"
        [sandbox]
        time = "30s"
        read = ["/home/ana/tools"]
        env = { TOKEN = "a value" }
    """
    manifest, text = described(team(project, team='council = ["cost"]', more=more))
    found = manifest["team"]
    assert (manifest["models"][0]["name"], found["heavy_models"][0]["name"]) == ("small", "main")
    assert [
        (one["name"], one["part"], one["writes"], one["commands"], len(one["tools"])) for one in found["members"]
    ] == [
        ("product.architect", "planner", [], [], 2),
        ("product.council.cost", "chair", [], [], 2),
        ("product.engineer", "role", ["src/**"], ["python"], 5),
        ("product.tester", "role", ["tests/**"], [], 5),
    ]
    assert [[gate["name"] for gate in found[key]] for key in ("gates", "other_gates")] == [["tests"], ["lint"]]
    assert "It may change: src/**. Its shell lines may name python." in text["The role product.engineer"]
    assert "shell (workspace) can change things, and has no undo. It has 30 seconds." in text["The role product.tester"]
    assert "bubblewrap, with no network" in text["Sandbox"]
    assert (manifest["sandbox"]["reads"], manifest["sandbox"]["variables"]) == (["tools"], ["TOKEN"])
    assert not any(private in str(manifest) for private in ("/home/ana", "a value", str(project.root)))
    assert not (project.root / ".checkrein").exists()


def test_each_rule_is_told_in_the_words_of_its_stage(project):
    rules = rule("a", "product.triage", "true") + rule("b", "product.plan", "true") + rule("c", "shell", "true")
    manifest, text = described(team(project, more=rules + rule("d", "product.tester", "true")))
    for said in (
        '"a", a demand counts as complex',
        '"b", a plan waits for',
        '"c", a call of any member\'s shell waits',
    ):
        assert said in text["What is held or refused"]
    assert {name.split(".")[1] for name in manifest["refusals"]["rules"][3]["applies_to"]} == {"tester"}


def test_no_allow_entry_is_shown_as_lifting_the_approval_of_a_plan(project):
    allow = "[[allow]]\nid = 'any'\non = 'product.plan'\nwhen = 'true'\n"
    manifest, text = described(team(project, team=NOTHING, more=HELD + allow))
    [plan] = [action for action in manifest["authority"]["actions"] if action["name"] == "product.plan"]
    assert (plan["allow"], plan["goes_ahead_without_a_person"]) == ([], False)
    assert "nothing but reading goes ahead without a person" in text["Promises"]


@pytest.mark.parametrize(
    ("promise", "more", "said"),
    [
        (NOTHING, "", "the floor of product.engineer.workspace.shell"),
        (NOTHING, HELD + "[[allow]]\nid = 'tests'\non = 'product.tester'\nwhen = 'true'", 'the allow entry "tests"'),
        ('promises = { never_sends = ["notes"] }', "", "all of which a team sends"),
    ],
)
def test_a_contradicted_promise_fails_the_load(project, promise, more, said):
    with pytest.raises(ConfigError, match=f"teams.product.promises: .*{said}"):
        team(project, team=promise, more=more).load()


def test_going_without_a_sandbox_is_said_plainly_and_makes_a_saved_copy_stale(project):
    team(project).cli("manifest", "--write")
    assert project.cli("manifest", "--check").code == 0
    project.config.write_text(project.config.read_text() + "[sandbox]\nrun_without_a_sandbox = true")
    stale = project.cli("manifest", "--check")
    assert (stale.code, '+    "isolated": false' in stale.out) == (1, True)
    assert described(project)[1]["Sandbox"].startswith("There is NO sandbox.")


@pytest.mark.parametrize("tools", [[], ["read_file"], ["workspace"]])
def test_an_agent_shows_the_sandbox_only_where_it_has_the_workspace(project, tools):
    agent(project, tools=[], more=f"[agents.coder]\nmodel = 'main'\ninstructions = 'Work.'\ntools = {tools}")
    assert ("Sandbox" in described(project, "coder")[1]) == bool(tools)
