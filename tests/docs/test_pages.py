"""The manual's examples work, and what it points at exists."""

import logging
import re
from urllib.parse import unquote, urlsplit

import pytest
from docs.manual import PAGES, TUTORIALS, Block, Reader, TutorialReader, blocks, check_make, command_of, inline, tokens

from support.projects import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(autouse=True)
def _no_lasting_change(monkeypatch, caplog):
    """Two examples set what is global to the process. caplog puts the level back."""
    monkeypatch.setattr("opentelemetry.trace.set_tracer_provider", lambda provider: provider.shutdown())
    caplog.set_level(logging.NOTSET, "checkrein.receipts")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page not in TUTORIALS],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_examples_work_in_the_order_of_their_page(page, tmp_path):
    Reader(page, tmp_path).follow_all(page)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_works_from_an_empty_folder_and_prints_what_it_shows(page, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    reader = TutorialReader(tmp_path)
    try:
        reader.follow_all(page)
    finally:
        reader.project.cli("hook", "--stop")


@pytest.mark.parametrize("shown", ["one\nthree", "two\none", "on"])
def test_output_that_a_tutorial_shows_wrongly_is_caught(shown, tmp_path):
    reader = TutorialReader(tmp_path)
    reader.follow(Block(1, "sh", True, None, "echo one\necho two"))
    reader.follow(Block(4, "text", False, None, "o…\ntwo"))
    with pytest.raises(AssertionError, match="no '"):
        reader.follow(Block(4, "text", False, None, shown))


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("toml", "[agents.support]\nlimit = 3", "limit"),
        ("toml", "[[rules]]\nid = 'a'\non = 'infra'\nwhen = 'input.huors > 1'\nthen = 'reject'", "huors"),
        ("python", "print(1 + 1)  # 3", "printed"),
        ("sh", "X=$(checkrein token add ci --rank admin)", "--rank"),
        ("sh", "checkrein audit forge", "no command forge"),
        ("sh", "make nothing", "no target"),
        ("sh", "checkrein decide infra request.json", "human_review"),
    ],
)
def test_a_wrong_example_is_caught(language, text, complaint, tmp_path):
    with pytest.raises(Exception, match=complaint):
        Reader(PAGES[0], tmp_path).follow(Block(1, language, True, None, text))


def anchors(page):
    found = tokens(page)
    headings = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative one, as a path and an anchor."""
    addresses = [urlsplit(one.attrs.get("href") or one.attrs["src"]) for one in inline(page, "link_open", "image")]
    return [
        ((page.parent / unquote(one.path)).resolve() if one.path else page, one.fragment)
        for one in addresses
        if not one.scheme
    ]


@each_page
def test_links_commands_and_source_files_that_the_text_names_exist(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no #{anchor}"
    for span in (one.content for one in inline(page, "code_inline")):
        first, *words = span.split() or [""]
        if first == "checkrein" and words and words[0].islower() and not span.endswith(" "):
            command, rest = command_of(words)
            known = {option for one in command.params for option in (*one.opts, *one.secondary_opts)}
            assert set(re.findall(r"--[\w-]+", " ".join(rest))) <= known, span
        elif first == "make":
            check_make(re.sub(r'"[^"]*"', "", span).split()[1:])
        elif (ROOT / "src/checkrein" / span.partition("/")[0]).is_dir() and re.fullmatch(r"\w+/[\w/]+\.py", span):
            assert (ROOT / "src/checkrein" / span).exists()
        elif page.parent.name == "docs" and re.fullmatch(r"tests/\w+/[\w/.]*", span):
            assert (ROOT / span).exists()


def test_the_readme_has_the_same_figures_as_their_page():
    row = re.compile(r"^\|.* \| (at most [\d.]+) \| \**([\d.]+)", re.MULTILINE)
    quoted, measured = (set(row.findall((ROOT / name).read_text())) for name in ("README.md", "docs/figures.md"))
    assert quoted
    assert quoted <= measured
