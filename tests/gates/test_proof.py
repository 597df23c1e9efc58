import asyncio

import pytest

from checkrein.gates.gate import GateCost
from checkrein.gates.python import PythonGate
from checkrein.testing import ScriptedModel

from support.gated import fails, gated, judge, no_todo, passes, python, statuses
from support.projects import ANA

TODO = {"name": "a note", "file": "post.md", "append": "TODO"}
PATCH = "--- {0}post.md\n+++ {1}post.md\n@@ -1,2 +1,2 @@\n One.\n-Two.\n+TODO\n"


def proof_of(project, *defects, check=no_todo, **more):
    [proof] = gated(project, a=python(check, defects=list(defects), **more)).prove_sync(actor=ANA).gates
    return proof


def shows(evidence):
    """Fails with the bytes of the post, once those hold a TODO."""
    post = (evidence.root / "post.md").read_bytes()
    return [repr(post)] * (b"TODO" in post)


def builds(evidence):
    (evidence.root / "out").mkdir(exist_ok=True)
    (evidence.root / "out/post.html").write_bytes((evidence.root / "post.md").read_bytes())
    return []


def built_has_no_todo(evidence):
    return ["a TODO was built"] * ("TODO" in (evidence.root / "out/post.html").read_text())


@pytest.mark.parametrize("blocking", [True, False])
def test_a_gate_that_refuses_each_defect_is_proved_and_the_project_is_untouched(project, blocking):
    new = {"name": "a new post", "file": "new.md", "write": "TODO", "expect": "new.md: a TODO"}
    proof = proof_of(project, TODO, new, blocking=blocking)
    assert (proof.status, [trial.refused for trial in proof.defects]) == ("proved", [True, True])
    assert {path.name for path in project.root.iterdir()} == {"post.md", ".checkrein"}
    assert (project.root / "post.md").read_text() == "Hello.\n"


@pytest.mark.parametrize(
    ("defect", "said"),
    [
        ({"file": "post.md", "append": "Fine."}, "let it through"),
        ({"file": "post.md", "append": "TODO", "expect": "too long"}, 'no finding holds "too long"'),
        ({"file": "post.md", "delete": True}, "broke, which is no refusal"),
        ({"file": "post.md", "find": "Bye", "replace": "TODO"}, 'does not apply: post.md: it does not hold "Bye"'),
        ({"file": "post.md", "find": "Hello", "replace": "Hello"}, "changes nothing"),
        ({"file": "gone.md", "append": "TODO"}, "does not apply: gone.md: No such file"),
        ({"patch": "gone.diff"}, "does not apply: gone.diff"),
        ({"patch": "stale.diff"}, "does not apply: stale.diff"),
    ],
)
def test_anything_but_a_refusal_for_the_right_reason_fails_the_proof(project, defect, said):
    project.write("stale.diff", PATCH.format("a/", "b/"))
    proof = proof_of(project, TODO, {"name": "other", **defect}, check=shows)
    assert (proof.status, [trial.refused for trial in proof.defects]) == ("failed", [True, False])
    assert said in proof.defects[1].reason


def test_a_gate_that_refuses_everything_is_not_proved(project):
    proof = proof_of(project, TODO, check=fails, blocking=False)
    assert (proof.status, proof.reason) == ("failed", "it does not pass on a clean copy: it is wrong")


@pytest.mark.parametrize(("mark", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_an_edit_applies_whatever_the_line_ends_and_keeps_them(project, mark, end):
    (project.root / "post.md").write_bytes(mark + b"One." + end + b"Two.")
    (project.root / "post.md").chmod(0o444)
    edit = {"name": "edit", "file": "post.md", "find": "One.\nTwo.", "replace": "One.\nTODO\\1"}
    assert [trial.reason for trial in proof_of(project, edit, TODO, check=shows).defects] == [
        repr(mark + end.join(lines)) for lines in ([b"One.", b"TODO\\1"], [b"One.", b"Two.", b"TODO"])
    ]


@pytest.mark.parametrize("prefixes", [("a/", "b/"), ("", "")])
@pytest.mark.parametrize(("post_end", "patch_end"), [("\n", "\n"), ("\r\n", "\n"), ("\n", "\r\n")])
def test_a_patch_applies(project, prefixes, post_end, patch_end):
    (project.root / "post.md").write_text("One.\nTwo.\n", newline=post_end)
    (project.root / "note.diff").write_text(PATCH.format(*prefixes), newline=patch_end)
    assert proof_of(project, {"name": "a note", "patch": "note.diff"}).status == "proved"


def test_no_defect_is_written_outside_the_copy_or_through_a_link(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "post.md"
    outside.write_text("One.\nTwo.\n")
    installed = project.write("node_modules/post.md", "One.\nTwo.\n")
    project.write("link.diff", PATCH.format("a/node_modules/", "b/node_modules/"))
    defects = [TODO | {"file": file} for file in (str(outside), "../post.md", "node_modules/post.md")]
    proof = proof_of(project, *defects, {"name": "patch", "patch": "link.diff"})
    assert ["does not apply" in trial.reason for trial in proof.defects] == [True] * 4
    assert outside.read_text() == installed.read_text() == "One.\nTwo.\n"


@pytest.mark.parametrize("inside", [True, False])
def test_a_build_cannot_write_the_defect_back_through_a_link(project, tmp_path_factory, inside):
    live = project.root / "live" if inside else tmp_path_factory.mktemp("live")
    live.mkdir(exist_ok=True)
    (project.root / "out").symlink_to(live)
    (live / "round").symlink_to(live)
    harness = gated(project, build=python(builds), a=python(built_has_no_todo, needs="build", defects=[TODO]))
    assert statuses(harness.prove_sync("a", actor=ANA)) == {"a": "proved"}
    assert [path.name for path in live.iterdir()] == ["round"]


def test_the_copy_links_installed_packages_has_no_state_and_is_removed(project):
    project.write(".venv/lib.py", "")
    seen = {}

    def looks(evidence):
        seen[evidence.root] = {path.name: path.is_symlink() for path in evidence.root.iterdir()}
        return no_todo(evidence)

    proof_of(project, TODO, check=looks)
    assert list(seen.values()) == [{".venv": True, "post.md": False}] * 2
    assert not any(root.exists() for root in seen)


def test_code_that_finds_files_beside_itself_sees_the_copy(project):
    project.write("near.py", "from pathlib import Path\nPOST = Path(__file__).with_name('post.md')")
    project.write("c.py", "from near import POST\ndef check(): return ['no'] * ('TODO' in POST.read_text())")
    assert proof_of(project, TODO, TODO, check="c.py:check").status == "proved"
    assert gated(project, a=python("c.py:check")).check_sync(actor=ANA).status == "done"


@pytest.mark.parametrize(("check", "status"), [(built_has_no_todo, "proved"), (passes, "failed")])
def test_a_need_that_catches_the_defect_first_neither_hides_the_gate_nor_counts_for_it(project, check, status):
    needs = {"lint": python(no_todo), "build": python(builds, needs="lint")}
    harness = gated(project, **needs, a=python(check, needs="build", defects=[TODO]))
    assert statuses(harness.prove_sync("a", actor=ANA)) == {"a": status}


def test_expensive_needs_are_left_out_but_the_build_behind_them_runs(project):
    model, gate = ScriptedModel(), python(built_has_no_todo, needs="tone", defects=[TODO])
    harness = gated(project, model, build=python(builds), tone=judge(needs="build"), a=gate)
    assert (statuses(harness.prove_sync("a", actor=ANA)), model.prompts) == ({"a": "proved"}, [])


@pytest.mark.parametrize(("cost", "most"), [(GateCost.READING, 2), (GateCost.TIMING, 1)])
def test_two_defects_run_at_once_unless_they_are_timed(project, monkeypatch, cost, most):
    monkeypatch.setattr(PythonGate, "cost", cost)
    running, counts, full = [], [], asyncio.Event()

    async def check(evidence):
        if problems := no_todo(evidence):
            running.append(1)
            counts.append(len(running))
            if len(running) == most:
                full.set()
            await full.wait()
            await asyncio.sleep(0.05)
            running.pop()
        return problems

    assert proof_of(project, *[TODO] * 4, check=check, timeout="20s").status == "proved"
    assert max(counts) == most


def test_a_proof_neither_reads_nor_fills_the_cache_and_is_on_record(project):
    harness = gated(project, a=python(no_todo, inputs="*.md", defects=[TODO]))
    run = harness.prove_sync(actor=ANA).run
    assert not harness.check_sync(actor=ANA).gates[0].cached
    assert harness.prove_sync(actor=ANA).status == "done"
    assert harness.check_sync(actor=ANA).gates[0].cached
    assert [receipt["proof"] for receipt in harness.receipts_sync(run) if "proof" in receipt] == ["proved"]


@pytest.mark.parametrize(("text", "code", "status"), [("TODO", 0, "proved"), ("Fine.", 1, "failed")])
def test_the_command_lists_each_gate_and_ends_with_what_is_not_covered(project, text, code, status):
    project.write("post.md", "Hello.")
    gate = 'kind = "python"\ncheck = "support.gated:no_todo"'
    defects = f'defects = [{{ name = "a note", file = "post.md", append = "{text}" }}]'
    project.write("checkrein.toml", f'check.not_covered = ["Tone"]\n[gates.a]\n{gate}\n{defects}\n[gates.b]\n{gate}')
    ran = project.cli("check", "--prove")
    assert (ran.code, ran.out.split()[0], ran.out.split()[-1]) == (code, status, "Tone")
    assert "unproven  b" in ran.out
    lines = project.cli("check", "--prove", "--json").lines
    assert [(line["status"], line["not_covered"]) for line in lines] == [(status, ["Tone"]), ("unproven", ["Tone"])]
    assert project.cli("check", "--prove", "c").code == 2
