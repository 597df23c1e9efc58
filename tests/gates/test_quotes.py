"""The gate on pages as the browser writes them. tests/examples/test_news.py has it in a run, with Chromium."""

import pytest

from checkrein.config.gates import QuotesGateConfig
from checkrein.core.findings import Call, Evidence
from checkrein.gates.quotes import QuotesGate
from checkrein.tools.browser.snapshot import Snapshot
from checkrein.tools.browser.snapshot_text import as_text

from support.gated import gated
from support.projects import ANA


def node(role, *children, **more):
    return {"role": role, "children": list(children), **more}


def link(name):
    return node("link", name=name, ref="e1", url="/story/1")


def page(*blocks, tool="go_to", **args):
    tree = [node("paragraph", block) if isinstance(block, str) else block for block in blocks]
    return Call(tool, args, "done", as_text(Snapshot("http://127.0.0.1:1/", "News", tree, {}), full=True), page=True)


FRONT = page(
    node("row", node("cell", link("Otters seen under the bridge")), node("cell", "243 points")),
    node("row", node("cell", link('Mayor says "no" to C++ \\ Rust')), node("cell", "1.5 points")),
    node("paragraph", "The mill, says", link("Ana"), ", won\u2019t reopen \u2014 ever."),
    node("textbox", "Caf\u00e9 Blau", name="Venue", ref="e2", required=True),
    "東京で桜が咲きました",
    "Frost at -4 tonight",
)
INVENTED = "Moon base opens"


def check(answer, *calls, fields=()):
    gate = QuotesGate("quoted", QuotesGateConfig(kind="quotes", fields=list(fields)), None)
    return gate.examine(Evidence(None, "Read http://127.0.0.1:1/otters", None, answer, calls or [FRONT])).findings


def kinds(findings):
    return [finding.check for finding in findings]


@pytest.mark.parametrize(
    "answer",
    [
        "The top story:\n\n1. Otters seen under the bridge",
        "Top:\r\n- **OTTERS  seen under the bridge.**\r\n* 243 points\r\n",
        "**1.** [Otters seen under the bridge](/story/1) (243 points)",
        "1) Otters seen under the bridge \u2014 243 points",
        "| Story | Score |\n| --- | ---: |\n| Otters seen under the bridge | 243 |",
        "- Mayor says \u201cno\u201d to C++ \\ Rust: 1.5 points",
        'It reads "The mill, says Ana, won\'t reopen - ever."',
        "> says Ana, won't reopen",
        "At \u00abCafe\u0301 Blau\u00bb.",
        "- 桜が咲き",
        "- /story/1",
        {"stories": [{"title": "Otters seen under the bridge", "rank": 77, "note": ""}]},
        ["Ana", "-4"],
    ],
)
def test_what_a_page_says_passes_however_it_is_set_out(answer):
    assert check(answer) == []


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        (f"1. Otters seen under the bridge\n2. {INVENTED}", INVENTED),
        (f"### 1. {INVENTED}\n- Ana", INVENTED),
        (f"- Otters seen under the bridge ({INVENTED})", INVENTED),
        (f'- Ana\nAnd it says "{INVENTED}".', INVENTED),
        (f'- {INVENTED} "ever"', INVENTED),
        (f"| Story |\n|---|\n| Ana |\n| {INVENTED} |", INVENTED),
        ({"top": "Ana", "more": [{"deep": [INVENTED]}]}, INVENTED),
        ("- Otters seen under the bridges", "bridges"),
        ("- tters seen", "tters"),
        ("- Otters under the bridge", "Otters under"),
        ("- 24", "24"),
        ("- 5 points", "5 points"),
        ("- Frost at 4", "Frost at 4"),
        ("- C#", "C#"),
        ("- link", "link"),
        ("- required", "required"),
    ],
)
def test_what_no_page_says_is_named(answer, named):
    [finding] = check(answer)
    assert finding.check == "not read"
    assert named in finding.message


@pytest.mark.parametrize("answer", ["", "Otters seen under the bridge", '- \n- ...\n""', {"stories": []}, 3, [" "]])
def test_nothing_to_check_is_no_pass(answer):
    assert kinds(check(answer)) == ["nothing"]


def test_fields_choose_what_is_checked_and_bring_in_numbers():
    answer = {"summary": "In my words.", "stories": [{"title": "Ana", "points": 243.0, "by": None}]}
    assert kinds(check(answer)) == ["not read"]
    assert check(answer, fields=["stories.title", "stories.points", "stories.by"]) == []
    answer["stories"].append({"title": "Ana", "points": 244})
    assert ["244" in finding.message for finding in check(answer, fields=["stories.points"])] == [True]
    assert kinds(check(answer, fields=["stories.title", "stories.titel"])) == ["no field"]
    assert kinds(check("- Ana", fields=["title"])) == ["no field"]


def test_only_a_page_is_a_source():
    assert kinds(check(f"- {INVENTED}", Call("notes", {}, "done", INVENTED))) == ["not read"]


ECHO = f"No results for {INVENTED}"


@pytest.mark.parametrize(
    "calls",
    [
        [page(ECHO, tool="type", ref="abcd", text=INVENTED.upper())],
        [page("Saved", tool="type", text=INVENTED), page("Next", tool="click"), page(INVENTED, tool="read")],
        [page(ECHO, url="http://127.0.0.1:1/?q=Moon+base%20opens")],
        [page(ECHO, tool="find_text", text=INVENTED)],
        [page(ECHO, tool="click", reply=INVENTED)],
        [page("", tool="type", text="Moon ba"), page(ECHO, tool="type", text="se opens")],
        [page("", tool="type", text="Moon base open"), page(ECHO, tool="press", key="s")],
        [Call("post_story", {"story": {"title": INVENTED}}, "done", "ok"), page(INVENTED)],
    ],
    ids=["typed", "stored", "in an address", "sought", "replied", "in pieces", "key by key", "by another tool"],
)
def test_a_page_that_echoes_the_model_does_not_back_it(calls):
    assert kinds(check(f"- {INVENTED}", FRONT, *calls)) == ["echo"]


@pytest.mark.parametrize(
    "calls",
    [
        [FRONT, page("Otters", tool="type", text="Otters")],
        [page("Nothing yet", tool="wait", text="Otters"), FRONT],
        [Call("type", {"text": "Otters"}, "rejected"), FRONT],
        [page("Otters", url="http://127.0.0.1:1/otters")],
    ],
    ids=["read before it was typed", "only waited for", "never typed", "at the goal's address"],
)
def test_words_that_the_site_could_not_have_echoed_count(calls):
    assert check("- Otters", *calls) == []


def test_a_huge_answer_is_refused_and_a_long_item_is_cut_in_its_finding():
    assert kinds(check(["Ana"] * 2001)) == ["too many"]
    [finding] = check("- " + "[(\u201c" * 20_000 + "x" * 100_000)
    assert len(finding.message) < 400


def test_outside_an_agents_run_it_is_broken(project):
    [result] = gated(project, quoted={"kind": "quotes"}).check_sync(actor=ANA).gates
    assert result.status == "broken"
    assert "verify" in result.findings[0].message
