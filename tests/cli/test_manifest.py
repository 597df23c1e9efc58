import json

import pytest

from tests.support.projects import ROOT


@pytest.fixture
def copy(project):
    assert project.decision(flow='floor = "human_review"').cli("manifest", "--write").code == 0
    return project.root / "manifests" / "infra.json"


def test_the_published_schema_is_current_and_needs_no_project(project):
    published = (ROOT / "docs/manifest.schema.json").read_text()
    assert project.cli("manifest", "--schema").out == published, "run: checkrein manifest --schema"


def test_the_json_and_the_saved_copy_are_what_the_harness_gives(project, copy):
    manifest = project.load().manifest_sync("infra")
    assert project.cli("manifest", "--json").one == json.loads(copy.read_text()) == manifest
    assert not (project.root / ".checkrein").exists()


def test_the_readable_form_is_sentences_with_no_control_character(project):
    out = project.decision(flow='purpose = "Sorts \\u001b[2J requests."').cli("manifest", "infra").out
    assert "Purpose\n  Sorts \\x1b[2J requests." in out
    assert 'waits for a person\'s approval when input.environment == "production"' in out


def test_a_copy_that_an_editor_saved_otherwise_is_still_current(project, copy):
    text = json.dumps(json.loads(copy.read_text()), indent=4, sort_keys=True).replace("1024", "1024.0")
    copy.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert project.cli("manifest", "--check").code == 0


def test_a_widening_is_a_diff_until_the_copy_is_written_again(project, copy):
    ran = project.decision().cli("manifest", "--check")
    assert ran.code == 1
    assert '-        "floor": "human_review",' in ran.out
    assert '+        "floor": "auto_approve",' in ran.out
    project.cli("manifest", "--write")
    assert project.cli("manifest", "--check").code == 0


@pytest.mark.parametrize(
    ("damage", "status"),
    [
        (lambda copy: copy.unlink(), "missing"),
        (lambda copy: copy.with_stem("old").write_text("{}"), "extra"),
        (lambda copy: copy.write_text(copy.read_text().replace("true", "1")), "stale"),
        (lambda copy: copy.write_text("null"), "stale"),
        (lambda copy: copy.write_text("<<<<<<< HEAD"), "unreadable"),
        (lambda copy: copy.write_text("[" * 100_000), "unreadable"),
        (lambda copy: copy.write_text("{}", encoding="utf-16"), "unreadable"),
    ],
)
def test_a_bad_copy_fails_the_check(project, copy, damage, status):
    damage(copy)
    ran = project.cli("manifest", "--check", "--json")
    assert (ran.code, ran.lines[-1]["status"]) == (1, status)


def test_checking_one_flow_leaves_other_copies_alone(project, copy):
    copy.with_stem("old").write_text("{}")
    assert project.cli("manifest", "infra", "--check").code == 0


@pytest.mark.parametrize(
    ("words", "said"),
    [(["infar"], "infra"), (["--write", "--check"], "only one"), (["--write"], "cannot be written")],
)
def test_a_bad_call_is_explained(project, words, said):
    project.decision().write("manifests", "a file in the folder's place")
    ran = project.cli("manifest", *words)
    assert ran.code == 2
    assert said in ran.err


def test_it_says_who_may_send_events_and_that_their_data_is_untrusted(project):
    assert project.decision().load().manifest_sync("infra")["oversight"]["senders"] is None
    project.write("app.py", "def deploy(request): ...")
    project.decision(flow='act = "app.py:deploy"\nsenders = ["bots"]', more='[groups]\nbots = ["ci"]')
    said = " ".join(project.cli("manifest", "infra").out.split())
    assert "the requester, a member of bots or an approver can send that" in said
    assert "data counts as untrusted text" in said
