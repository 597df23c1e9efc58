import pytest

from checkrein import Actor, InputError
from checkrein.audit import search
from checkrein.journal import search_index

from support.projects import ANA, BO, request

ACME, GLOBEX = Actor("ana", "acme"), Actor("cy", "globex")


@pytest.fixture
def harness(project):
    return project.decision(flow='id_field = "id"').load()


def decide(harness, id, what="restart the cache", actor=ANA, **more):
    return harness.decide_sync("infra", request(id, what=what, **more), actor=actor).run


def found(harness, words, **more):
    return [result.run for result in harness.runs_sync(search=words, **more)]


@pytest.mark.parametrize("words", ["CACHE große", "GROSSE", '"eu"', "100%", "a_b", "c:\\tmp", " cache "])
def test_words_match_in_any_order_and_case_and_no_sign_is_a_pattern(harness, words):
    run = decide(harness, "r1", 'Große cache "eu" 100% a_b C:\\tmp')
    decide(harness, "r2", "eu 1000 axb")
    assert found(harness, words) == [run]


@pytest.mark.parametrize("words", ["environment", "' OR 1=1 --", "%", "cache absent"])
def test_a_field_name_a_wildcard_or_half_of_the_words_match_nothing(harness, words):
    decide(harness, "r1")
    assert found(harness, words) == []


def test_an_old_run_is_found_by_its_ids_and_its_person_though_not_by_its_words(harness, monkeypatch):
    monkeypatch.setattr(search, "NEWEST", 1)
    old = decide(harness, "ticket-9", "rotate keys", Actor("dee", "acme"), environment="production")
    decide(harness, "r2")
    approval = harness.approvals_sync()[0].id
    assert [found(harness, words) for words in (old.upper(), approval, "ticket-9", "dee")] == [[old]] * 4
    assert found(harness, "rotate") == []


def test_a_search_pages_and_keeps_to_its_filters(harness, monkeypatch):
    monkeypatch.setattr(search_index, "PAGE", 2)
    runs = [decide(harness, f"r{n}", environment="production" if n % 2 else "staging") for n in range(5)]
    assert found(harness, "cache", last=2) == runs[3:]
    assert found(harness, "cache", before=runs[3]) == runs[:3]
    assert found(harness, "cache", status="waiting") == runs[1::2]


def test_a_tenant_finds_only_its_own(harness):
    own, other = decide(harness, "r1", actor=ACME), decide(harness, "r1", actor=GLOBEX)
    assert [found(harness, words, actor=ACME) for words in ("r1", "cache", "infra")] == [[own]] * 3
    assert found(harness, other, actor=ACME) == found(harness, "cy", actor=ACME) == []
    assert found(harness, "r1") == [own, other]


def test_what_was_pruned_is_found_only_by_its_ids(harness):
    run = decide(harness, "ticket-9")
    harness.audit_prune_sync(actor=BO, older_than="0s")
    assert [found(harness, words) for words in ("cache", "ticket-9", run)] == [[], [run], [run]]


@pytest.mark.parametrize(("words", "cause"), [("x" * 257, "at most 256"), ("a\0b", "not text"), ("\ud800", "not text")])
def test_a_search_that_cannot_be_made_says_why(harness, words, cause):
    with pytest.raises(InputError, match=cause):
        found(harness, words)


def test_a_text_too_long_to_be_copied_is_still_searched(harness, monkeypatch):
    monkeypatch.setattr(search_index, "MAX_COPIED_LENGTH", 20)
    run, _ = decide(harness, "r1", "restart the große cache"), decide(harness, "r2", "restart another cache")
    assert found(harness, "GROSSE cache") == [run]


def answer(harness, id, reason, actor=BO):
    run = decide(harness, id, environment="production")
    harness.approve_sync(harness.approvals_sync()[0].id, actor=actor, reason=reason)
    return run


@pytest.mark.databases("sqlite", "postgres")
def test_an_answer_is_found_at_any_age_by_its_person_and_until_it_is_pruned_by_its_words(
    database, harness, monkeypatch
):
    monkeypatch.setattr(search, "NEWEST", 1)
    monkeypatch.setattr(search_index, "PAGE", 1)
    first = answer(harness, "r1", "Agreed with the Dépôt, see OPS-12.", Actor("Zoë"))
    second, third = answer(harness, "r2", "Agreed by phone"), answer(harness, "r3", "已与仓库确认")
    decide(harness, "r4", "100% new!")
    cases = {"zoë": [first], "DÉPÔT agreed": [first], "ops-12": [first], "agreed": [first, second], "仓库": [third]}
    assert {words: found(harness, words) for words in cases} == cases
    assert found(harness, "phone dépôt") == found(harness, "agreed", actor=GLOBEX) == []
    assert found(harness, "agreed", before=second) == [first]
    assert len(found(harness, "100% new!")) == 1
    harness.audit_prune_sync(actor=Actor("dee"), older_than="0s")
    assert [found(harness, words) for words in ("zoë", "agreed", "dee")] == [[first], [], []]
    stored = harness._kernel.journal.database.rows
    assert stored("SELECT 1 FROM search_terms WHERE prunable = 1") == []
    assert stored("SELECT DISTINCT words FROM runs WHERE name = 'infra'") == [(" infra ana",)]
