"""The Django admin, with a model that knows only what it is sent."""

import asyncio
import json
import re

import pytest

from support.browsing import Surfer, browse, click, go_to, load, next_approval, on, step, type_in
from support.django_site import BOOKS, PASSWORD, USER, DjangoSite, title
from support.projects import ANA, BO, ROOT

LOGIN = """
[[browser.logins]]
origin = "{origin}"
when = "#login-form"
fill = {{ "#id_username" = "admin_user", "#id_password" = "admin_password" }}
submit = "input[type=submit]"
success = "#logout-form"
"""
POLICY = """
[secrets]
admin_user = { env = "ADMIN_USER" }
admin_password = { env = "ADMIN_PASSWORD" }

[[rules]]
id = "deleting"
on = "browser"
when = 'element.submits && url.contains("/delete/")'
then = "human_review"
reason = "Deleting needs a person."

[gates.quoted]
kind = "quotes"

[gates.gone]
kind = "python"
check = "checks.py:gone"
"""
AS_IF_GO = "index=0&select_across=0&action=delete_selected"
"""A change form posts to its own address, so these would be among its fields."""
CHECKS = """
def gone(evidence):
    page = evidence.page
    return [] if "/book/" in page.url and "129 books" in page.text and "<table" in page.html else [page.text]
"""


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with DjangoSite(tmp_path_factory.mktemp("django")) as site:
        yield site


def start(project, admin, model, monkeypatch, password=PASSWORD):
    monkeypatch.setenv("ADMIN_USER", USER)
    monkeypatch.setenv("ADMIN_PASSWORD", password)
    project.write("checks.py", CHECKS)
    login = LOGIN.format(origin=admin.origin)
    return browse(project, admin, model, flow='verify = ["quoted", "gone"]', browser=login, more=POLICY)


def click_go(text):
    """The button beside the list of actions is Go in Django 5, and Run in Django 6.1."""
    return click("Go")(text) or click("Run")(text)


async def test_a_record_on_the_second_page_is_edited_and_another_is_deleted_once_approved(project, admin, monkeypatch):
    edited, doomed = title(117), title(124)
    model = Surfer(
        go_to(admin.books),
        click("2"),  # This and Delete are links in Django 5, and buttons in Django 6.
        click(edited, "link"),
        type_in("Copies:", "42"),
        on("select", "Shelf:", option="Travel"),
        click("Save", "button"),
        click(doomed, "link"),
        click("Delete"),
        click("Yes, I\u2019m sure"),
        f'I changed "{edited}", and deleted "{doomed}".',
    )
    first = start(project, admin, model, monkeypatch)
    waiting = await first.run("web", f"Put 42 copies of {edited} under travel, and delete {doomed}.", actor=ANA)
    assert waiting.status == "waiting", (waiting.reason, model.results[-1])
    [held] = await first.approvals(actor=BO)
    await first.close()

    assert (title(1) in model.results[0], edited in model.results[0]) == (True, False)
    assert admin.rows("SELECT copies, shelf FROM library_book WHERE id = 117") == [(42, "travel")]
    assert admin.rows("SELECT count(*) FROM library_book") == [(BOOKS,)]
    assert (held.rules, held.preview["url"].partition("?")[0]) == (["deleting"], f"{admin.books}124/delete/")
    assert held.screenshot.startswith("iVBOR")

    # The sign-in lapses while the delete waits.
    admin.rows("DELETE FROM django_session")
    second = load(project, model)
    done = await second.approve(held.id, actor=BO, resume=True)
    record = json.dumps(await second.show(done.run, actor=ANA))
    [(session,)] = admin.rows("SELECT session_key FROM django_session WHERE session_data != ''")
    await second.close()

    assert (done.status, done.verified) == ("done", True), done.reason
    assert admin.rows("SELECT count(*), sum(id = 124) FROM library_book") == [(BOOKS - 1, 0)]
    assert admin.rows("SELECT object_repr, action_flag FROM django_admin_log ORDER BY id") == [(edited, 2), (doomed, 3)]
    assert [secret for secret in (PASSWORD, session) if secret in model.sent + record] == []


async def test_no_way_of_deleting_gets_past_one_rule_and_each_takes_one_approval(project, tmp_path, monkeypatch):
    sure, choose = "Yes, I\u2019m sure", on("select", "Action:", option="Delete selected books")
    monkeypatch.setenv("ADMIN_USER", USER)
    monkeypatch.setenv("ADMIN_PASSWORD", PASSWORD)
    with DjangoSite(tmp_path / "django") as admin:
        ways = [
            [go_to(admin.books), click(title(1)), click("Delete"), click(sure)],
            [go_to(f"{admin.books}2/delete/"), on("press", sure, key="Enter"), click(sure, how="double")],
            [go_to(f"{admin.books}3/delete/"), click(sure, at=[5, 5])],
            [go_to(admin.books), click(role="checkbox", row=title(4)), choose, click_go, click(sure)],
            [go_to(f"{admin.books}5/change/?{AS_IF_GO}"), click("Save")],
            [step("go_to", url="?q=Paper"), click(role="checkbox"), choose, click_go, click(sure)],
        ]
        manual = (ROOT / "docs/browser-requests.md").read_text().partition("### Django's admin")[2]
        more = POLICY.partition("[[rules]]")[0] + re.search(r"\[\[rules]].*?(?=```)", manual, re.DOTALL)[0]
        model, login = Surfer(*(made for way in ways for made in way)), LOGIN.format(origin=admin.origin)
        harness = browse(project, admin, model, browser=f'approval_wait = "2m"\n{login}', more=more)
        running, left = asyncio.ensure_future(harness.run("web", "Delete.", actor=ANA)), []
        for _ in ways:
            held = await next_approval(harness, running)
            left += admin.rows("SELECT count(*) FROM library_book")[0]
            await harness.approve(held.id, actor=BO)
        assert ((await running).status, left) == ("done", [BOOKS - gone for gone in (0, 1, 2, 3, 4, 4)])
        assert held.args["fields"]["_selected_action"] == [str(id) for id in range(121, 131)]

        # The page that asks was the answer to a POST, and a new browser has a new sign-in and a new CSRF token.
        model = Surfer(go_to(admin.books), click(role="checkbox", row=title(5)), choose, click_go, click(sure))
        harness = browse(project, admin, model, browser=f'approval_wait = "0s"\n{login}', more=more)
        waiting = await harness.run("web", "Delete.", actor=ANA)
        admin.rows("DELETE FROM django_session")
        assert (await harness.approve(waiting.approvals[0], actor=BO, resume=True)).status == "done"
        assert "Successfully deleted 1 book" in model.results[-1]
        assert admin.rows("SELECT count(*) FROM library_book") == [(BOOKS - 15,)]


async def test_a_wrong_password_goes_to_a_person_and_the_model_is_not_shown_the_form(project, admin, monkeypatch):
    model = Surfer(go_to(admin.books))
    harness = start(project, admin, model, monkeypatch, "not-the-password")
    result = await harness.run("web", "List the books.", actor=ANA)
    await harness.close()
    assert (result.status, len(result.approvals), len(model.prompts)) == ("waiting", 1, 1)
    assert admin.origin in result.reason
