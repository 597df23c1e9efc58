"""A manifest that release 0.1 wrote passes unless the flow can now be sent more than it says."""

import json

import pytest

pytestmark = pytest.mark.databases("sqlite")
BROWSING = """
[browser]
origins = ["https://shop.example"]
[agents.shopper]
model = "main"
instructions = "Shop."
tools = {tools}
[mcp.notes]
command = ["notes"]
"""


def configure(project, model="", more=""):
    return project.decision(use="anthropic:claude-sonnet-4-6", model=model, more=more)


def write_as_0_1(project):
    assert project.cli("manifest", "--write").code == 0
    (project.root / "manifests" / ".written").unlink()
    for path in (project.root / "manifests").iterdir():
        saved = json.loads(path.read_text())
        for model in saved["models"]:
            model.pop("attachments", None)
            model["max_output_tokens"] = 1024
        path.write_text(json.dumps(saved))


def stale(project):
    return [line["file"] for line in project.cli("manifest", "--check", "--json").lines if line["status"] != "current"]


@pytest.mark.parametrize(("now", "passes"), [("", True), ("max_output_tokens = 2000", False), ("vision = true", False)])
def test_only_an_unchanged_model_passes(project, now, passes):
    write_as_0_1(configure(project))
    assert stale(configure(project, now)) == ([] if passes else ["manifests/infra.json"])


@pytest.mark.parametrize(
    ("tools", "expected"), [(["browser"], []), (["browser", "mcp:notes"], ["manifests/shopper.json"])]
)
def test_a_model_that_was_sent_screenshots_passes_unless_a_servers_pictures_now_reach_it(project, tools, expected):
    write_as_0_1(configure(project, "vision = true", BROWSING.format(tools=json.dumps(tools))))
    assert stale(project) == expected


@pytest.mark.parametrize("now", ["", "max_output_tokens = 1024\nvision = true"])
def test_a_copy_written_since_is_compared_in_full(project, now):
    configure(project, "max_output_tokens = 1024").cli("manifest", "--write")
    assert stale(configure(project, now)) == ["manifests/infra.json"]
