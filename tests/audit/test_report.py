from checkrein import Actor
from checkrein.testing import Clock

from support.gated import crashes, fails, gated, human, no_todo, passes, python
from support.projects import ANA, BO

TODO = {"name": "a note", "file": "post.md", "append": "TODO"}


def counts(report):
    return {gate.gate: (gate.checked, gate.blocked, gate.informed, gate.broken) for gate in report.gates}


def test_blocks_are_counted_apart_from_what_only_informed_broke_or_was_skipped(project):
    gates = {"a": python(fails), "b": python(fails, blocking=False), "c": python(crashes), "d": python(passes)}
    harness = gated(project, **gates, e=python(fails, needs="a"))
    run = [harness.check_sync(actor=ANA).run for _ in range(2)][-1]
    report = harness.report_sync()
    assert list(counts(report).values()) == [(2, 2, 0, 0), (2, 0, 2, 0), (2, 0, 0, 2), (2, 0, 0, 0), (0, 0, 0, 0)]
    assert (report.gates[0].last_run, report.gates[0].last_finding.message) == (run, "it is wrong")
    assert report.never_refused == ["c", "d", "e"]


def test_a_fault_recurs_when_it_is_in_several_runs_and_a_cached_repeat_is_none(project):
    harness = gated(project, a=python(lambda evidence: no_todo(evidence) * 2, inputs="*.md"))
    project.write("post.md", "TODO")
    harness.check_sync(actor=ANA)
    harness.check_sync(actor=ANA)
    assert (counts(harness.report_sync()), harness.report_sync().recurring) == ({"a": (1, 1, 0, 0)}, [])
    project.write("other.md", "TODO")
    harness.check_sync(actor=ANA)
    [fault] = harness.report_sync().recurring
    assert (fault.gate, fault.check, fault.file, fault.runs) == ("a", "todo", "post.md", 2)


def test_a_proof_is_no_block_but_shows_that_a_gate_can_refuse(project):
    gates = {"a": python(no_todo, defects=[TODO]), "b": python(passes, defects=[TODO]), "c": python(passes)}
    harness = gated(project, **gates)
    harness.prove_sync(actor=ANA)
    report = harness.report_sync()
    assert (set(counts(report).values()), report.never_refused) == ({(0, 0, 0, 0)}, ["a", "b", "c"])
    assert [gate.proof for gate in report.gates] == ["proved", "failed", "unproven"]


def test_a_sign_off_blocks_when_it_is_rejected_and_not_while_it_waits(project):
    harness = gated(project, editor=human())
    approval = harness.check_sync(actor=ANA).gates[0].approval
    assert harness.report_sync().never_refused == ["editor"]
    harness.reject_sync(approval, actor=BO)
    harness.check_sync(actor=ANA)
    assert counts(harness.report_sync()) == {"editor": (1, 1, 0, 0)}


def test_a_tenant_sees_only_its_own_blocks(project):
    harness, acme, other = gated(project, a=python(fails)), Actor("ana", "acme"), Actor("bo", "other")
    harness.check_sync(actor=acme)
    assert [harness.report_sync(actor=actor).gates[0].blocked for actor in (acme, other, None)] == [1, 0, 1]


def test_pruned_runs_and_removed_gates_still_count(project):
    harness = gated(project, clock=(clock := Clock()), a=python(fails))
    harness.check_sync(actor=ANA)
    clock.advance("2d")
    assert harness.audit_prune_sync(actor=ANA, older_than="1d")
    report = gated(project, b=python(passes)).report_sync()
    assert [(g.gate, g.configured, g.blocked) for g in report.gates] == [("b", True, 0), ("a", False, 1)]
    assert (report.pruned, report.gates[1].last_finding, report.never_refused) == (1, None, ["b"])


def test_the_command_prints_each_part_and_ends_with_what_is_not_covered(project):
    gates = "".join(
        f'[gates.{name}]\nkind = "python"\ncheck = "support.gated:{name}"\n' for name in ("fails", "passes")
    )
    project.write("checkrein.toml", f'check.not_covered = ["Tone"]\n{gates}')
    project.cli("check")
    project.cli("check")
    ran = project.cli("report")
    assert (ran.code, ran.out.split()[-1]) == (0, "Tone")
    assert "2 runs: fails: it is wrong" in ran.out
    assert "passes: no proof has been run" in ran.out
    assert project.cli("report", "--json").one["gates"][0]["last_finding"]["message"] == "it is wrong"
