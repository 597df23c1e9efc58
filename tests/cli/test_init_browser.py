import shlex

from support.browsing import Site


def test_the_template_reads_its_site_freely_and_holds_its_form_for_a_person(project):
    written = project.cli("init", "browser", "--json").one
    assert "--directory site" in written["server"]
    pages = {f"/{page.name}": page.read_text() for page in (project.root / "site").iterdir()}
    with Site(pages | {"/": pages["/index.html"]}) as site:
        project.config.write_text(project.config.read_text().replace("http://127.0.0.1:8000", site.origin))
        waiting = project.cli(*shlex.split(written["next"])[1:], "--json").one
        assert [call["status"] for call in waiting["history"]] == ["done", "done", "waiting"]
        assert [request for request in site.requests if request.fields] == []
        shown = " ".join(project.cli("approvals").out.split())
        assert all(words in shown for words in (f"GET {site.origin}/reserved.html?", "Rye sourdough", '"Reserve"')), (
            shown
        )
        assert project.cli("approve", *waiting["approvals"], "--resume", "--json").one["verified"]
    assert [request.fields for request in site.requests if request.fields] == [{"bread": "Rye sourdough"}]
