"""`include` and `leave_out`."""

import codecs

import pytest

from checkrein import Config, ConfigError, Harness

from support.hosts import Host

RULE = """
[[rules]]
id = "{id}"
on = "shell"
when = 'command.program == "{id}"'
then = "reject"
"""


def ids(project):
    return [rule.id for rule in project.load().config.rules]


def test_files_bring_their_rules_groups_and_includes_each_once(project):
    company = project.write(
        "shared/company.toml", 'include = ["base.toml"]\ngroups = { ops = ["bo"] }' + RULE.format(id="a")
    )
    company.write_bytes(codecs.BOM_UTF8 + company.read_bytes().replace(b"\n", b"\r\n"))
    project.write("shared/base.toml", 'guard = { protect = ["ci/**"] }' + RULE.format(id="b"))
    own = RULE.format(id="c") + 'approvers = ["ops"]'
    project.write("checkrein.toml", 'include = ["shared/company.toml", "shared/base.toml"]' + own)

    harness = project.load()

    assert (ids(project), harness.config.guard.protect) == (["a", "b", "c"], ["ci/**"])
    assert Harness(harness.config).config.rules == harness.config.rules


def test_a_configuration_in_python_includes_too(project):
    harness = Harness(Config(root=project.root, include=["checkrein:git"]))

    assert "git.force-push" in [rule.id for rule in harness.config.rules]


def test_the_manifest_shows_a_rule_that_is_left_out_or_replaced(project):
    own = RULE.format(id="git.hosting")
    project.write("checkrein.toml", 'include = ["checkrein:git"]\nleave_out = ["git.force-push"]' + own)

    manifest = project.cli("manifest", "--json").one

    assert manifest["included"] == {"packs": ["git"], "files": [], "left_out": ["git.force-push", "git.hosting"]}
    assert [rule["then"] for rule in manifest["refusals"]["rules"] if rule["id"] == "git.hosting"] == ["reject"]
    assert "left out: git.force-push" in project.cli("manifest").out


def test_a_project_cannot_leave_out_what_an_included_file_takes_in(project):
    project.write("company.toml", 'include = ["checkrein:git"]')
    project.write("checkrein.toml", 'include = ["company.toml", "checkrein:git"]\nleave_out = ["git.force-push"]')

    assert "git.force-push" in ids(project)


@pytest.mark.parametrize(
    ("own", "other", "said"),
    [
        ('include = ["checkrein:gti"]', "", "git"),
        ('include = ["git"]', "", '"checkrein:git"'),
        ('include = ["checkrein:git"]\nleave_out = ["git.forcepush"]', "", "git.force-push"),
        ('include = ["other.toml"]', 'include = ["checkrein.toml"]', "leads back"),
        ('include = ["other.toml"]', "guard = { watch_only = true }", "guard.watch_only"),
        ('include = ["other.toml"]', "", 'include "other.toml": it is empty'),
        ('include = ["other.toml"]', "\ufeff\r\n", "it is empty"),
        ('include = ["other.toml"]', "[[rules]", 'include "other.toml": not valid TOML'),
        ('include = ["other.toml"]', RULE.format(id="a") + 'approvers = ["ops"]', '"ops"'),
        ('include = ["other.toml"]' + RULE.format(id="a"), RULE.format(id="a"), "id of an earlier rule"),
    ],
)
def test_a_mistake_fails_the_load_and_is_named(project, own, other, said):
    project.write("checkrein.toml", own)
    project.write("other.toml", other)

    with pytest.raises(ConfigError, match=said):
        project.load()


def test_a_file_of_comments_can_be_included(project):
    project.write("other.toml", "# No rules yet.")
    project.write("checkrein.toml", 'include = ["other.toml"]' + RULE.format(id="a"))

    assert list(ids(project)) == ["a"]


async def test_an_included_file_is_part_of_the_guard(project):
    other = project.write("other.toml", RULE.format(id="a"))
    project.write("checkrein.toml", 'include = ["other.toml"]')
    host = Host(project, "claude")

    assert [(await host.shell(line)).decision for line in ("a", "echo > other.toml")] == ["deny", "ask"]
    assert other in host.hooks.files
