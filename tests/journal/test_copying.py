import pytest

from checkrein import StoreError
from checkrein.journal import feed
from checkrein.kernel import tokens

from support.journals import acts, sql, with_act
from support.projects import ANA, BO, request

pytestmark = pytest.mark.databases("postgres")


@pytest.fixture
def old(project, database, monkeypatch):
    """A harness on SQLite, with a run that waits."""
    with monkeypatch.context() as patch:
        patch.delenv("CHECKREIN_DB")
        flow = 'act = "deploy.py:apply"\nfloor = "auto_approve"\nid_field = "id"'
        harness = with_act(project).decision(model="price = { input = 1, output = 1 }", flow=flow).load()
    harness.decide_sync("infra", request("r0", what="tab\t, \\N, NUL\0 and 東京"), actor=ANA)
    harness.audit_prune_sync(actor=BO, older_than="0s")
    harness.decide_sync("infra", request("r1", "production", "tab\t, \\N, NUL\0 and 東京"), actor=ANA)
    return harness


def test_the_copy_is_the_same_journal_and_a_waiting_run_goes_on_in_it(project, old):
    secret, checkpoint = old.token_add_sync("ci", "viewer", actor=BO).secret, old.audit_checkpoint_sync()
    assert project.cli("doctor").code == 0
    ran, new = project.cli("audit", "copy"), project.load()
    assert (ran.code, "in 3 runs" in ran.out) == (0, True), ran.err
    for read in ("receipts_sync", "costs_sync", "report_sync", "approvals_sync"):
        assert getattr(new, read)() == getattr(old, read)()
    assert tokens.holder(new._kernel, secret).name == "ci"
    assert new.decide_sync("infra", request("r0", what="tab\t, \\N, NUL\0 and 東京"), actor=ANA).repeat
    [approval], place = new.approvals_sync(), feed.end(old._kernel.journal.database)
    assert new.approve_sync(approval.id, actor=BO, resume=True).status == "done"
    assert "approved" in [entry.kind for entry in feed.since(new._kernel.journal.database, place, None)[0]]
    assert new.audit_verify_sync(checkpoint=checkpoint).ok
    with pytest.raises(StoreError, match="copied to PostgreSQL"):
        old.approve_sync(approval.id, actor=BO, resume=True)
    assert acts(project) == ["r0", "r1"]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("UPDATE events SET content = replace(content, 'tab', 'bat')", "does not verify"),
        ("UPDATE spend SET calls = 'many'", "bigint"),
        ("UPDATE spend SET model = x'00'", "differs from the original"),
    ],
)
def test_a_copy_that_fails_leaves_both_as_they_were(project, old, damage, said):
    with old._kernel.journal.database.writing() as tx:
        tx.execute(damage)
    ran = project.cli("audit", "copy")
    assert (ran.code, said in ran.err) == (1, True), ran.err
    assert sql(project, "SELECT COUNT(*) FROM events") == [(0,)]
    assert old.off_sync("infra", actor=BO).status == "done"


def test_it_needs_a_journal_and_an_empty_database_that_nobody_has_open(project, old, monkeypatch):
    assert "no journal at" in project.cli("audit", "copy", "gone.db").err
    (other := project.load()).runs_sync()
    assert "stop it, then copy" in project.cli("audit", "copy").err
    other.off_sync("infra", actor=BO)
    assert "holds runs already" in project.cli("audit", "copy").err
    monkeypatch.delenv("CHECKREIN_DB")
    assert "set CHECKREIN_DB" in project.cli("audit", "copy").err
