"""Sign-ins as a run meets them: saved, lapsed, refused, and made by a person."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from checkrein import Actor
from checkrein.tools.browser.chromium import Chromium
from checkrein.tools.browser.saved_logins import SavedLogins

from support.agents import call, calls, final
from support.portals import FORM, LOGIN, PASSWORD, USER, VARIABLES, browsing, opened, serving
from support.projects import ANA, BO


@pytest.fixture
def portal(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    with serving() as portal:
        yield portal


@pytest.fixture
def screen(monkeypatch):
    if sys.platform != "linux":
        yield
        return
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
            monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
            yield
        finally:
            server.terminate()


def going_to(portal, *paths):
    return [*(calls(call("go_to", url=portal.origin + path)) for path in paths), final()]


async def sign_ins(harness, run):
    events = [event for event in (await harness.show(run))["events"] if event["kind"] == "signed_in"]
    assert not any(event.get("content") for event in events)
    return [receipt["outcome"] for receipt in await harness.receipts(run) if receipt["kind"] == "signed_in"]


async def as_a_person(harness, origin, monkeypatch, act):
    """Works the visible window through Playwright, in place of hands."""
    window, real = asyncio.Future(), Chromium.open

    async def watched(*args, **options):
        (browser := await real(*args, **options)).context.once("page", window.set_result)
        return browser

    with monkeypatch.context() as patch:
        patch.setattr(Chromium, "open", watched)
        login = asyncio.create_task(harness.login(origin, actor=BO))
        await asyncio.wait([login, window], return_when=asyncio.FIRST_COMPLETED)
    if window.done():
        await window.result().wait_for_selector("#user")
        await act(window.result())
    return await login


async def test_a_sign_in_that_lapses_and_then_wants_a_code_is_made_again_and_nothing_leaks(project, portal):
    def lapse(_):
        portal.sessions.clear()
        portal.wants_code = True
        return "Time passes"

    portal.pages["/later"] = lapse
    harness = browsing(project, [portal.origin], *going_to(portal, "/orders", "/later", "/echo")).load()
    result = await harness.run("support", "Look around.", actor=ANA)
    assert (result.status, await sign_ins(harness, result.run)) == ("done", ["ok", "ok"])
    record = json.dumps(await harness.show(result.run))
    for shown in ("Inside /orders", "Inside /echo", "[secret:password] [secret:code]", "Cookie [secret:cookie]"):
        assert shown in record
    for secret in ("tr0ub4dor", f" {portal.posts[-1]['code']}", *portal.sessions):
        assert secret not in record


async def test_a_saved_sign_in_is_private_and_serves_only_its_own_tenant(project, portal):
    harness = browsing(project, [portal.origin], *going_to(portal, "/orders")).load()
    for tenant, made in (("../acme", ["ok"]), ("../acme", [])):
        result = await harness.run("support", "Look.", actor=Actor("ana", tenant))
        assert (result.status, await sign_ins(harness, result.run)) == ("done", made)
    folder = project.root / ".checkrein" / "sign-ins"
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.glob("*.json"))] == [0o700, 0o600]
    assert [SavedLogins(harness._kernel, other).state for other in ("../Acme", "default", None)] == [None] * 3
    journal = b"".join(path.read_bytes() for path in folder.parent.glob("journal.db*"))
    assert not any(session.encode() in journal for session in portal.sessions)


async def test_a_wrong_password_is_tried_twice_and_then_waits_for_a_person(project, portal):
    portal.password = "changed yesterday"
    harness = browsing(project, [portal.origin], *going_to(portal, "/orders")).load()
    result = await harness.run("support", "Look.", actor=Actor("ana", "acme corp"))
    assert (result.status, await sign_ins(harness, result.run)) == ("waiting", ["failed", "failed"])
    [approval] = await harness.approvals()
    assert f"checkrein login {portal.origin} --tenant 'acme corp'" in json.dumps(approval.to_json())
    assert len(portal.posts) == 2
    assert "is wrong" not in json.dumps(await harness.show(result.run))


async def test_an_undeclared_wall_stops_the_run_and_says_how_to_declare_it(project, portal):
    harness = browsing(project, [portal.origin], *going_to(portal, "/orders"), login="").load()
    result = await harness.run("support", "Look.", actor=ANA)
    assert result.status == "failed"
    assert f'[[browser.logins]] with origin = "{portal.origin}"' in result.reason


async def test_a_person_passes_a_captcha_in_a_window_and_the_run_goes_on(project, portal, screen, monkeypatch):
    async def sign_in(page):
        assert "Headless" not in await page.evaluate("navigator.userAgent")
        await page.frame_locator("iframe").get_by_text("Not a robot").click()
        await page.fill("#user", USER)
        await page.fill("#password", PASSWORD)
        await page.press("#password", "Enter", no_wait_after=True)

    with serving() as provider:
        provider.pages["/captcha"] = "<button>Not a robot</button>"
        portal.form = f"{FORM}<iframe src={provider.origin}/captcha></iframe>"
        settings = f'login_origins = ["{provider.origin}"]\ntimeout = "60s"'
        lines = going_to(portal, "/orders", "/orders")
        harness = browsing(project, [portal.origin], *lines, browser=settings).load()
        waiting = await harness.run("support", "Look.", actor=ANA)
        assert (waiting.status, portal.posts, provider.connections) == ("waiting", [], 0)
        signed = await as_a_person(harness, portal.origin, monkeypatch, sign_in)
    assert (signed.status, await sign_ins(harness, signed.run)) == ("done", ["ok"])
    result = await harness.approve(waiting.approvals[0], actor=BO, resume=True)
    assert (result.status, len(portal.posts)) == ("done", 1)
    assert "Inside /orders" in json.dumps(await harness.show(result.run))


@pytest.mark.parametrize(("login", "status"), [(LOGIN, "failed"), ("", "done")], ids=["declared", "undeclared"])
async def test_closing_the_window_saves_only_where_no_sign_of_success_is_declared(
    project, portal, screen, monkeypatch, login, status
):
    async def leave(page):
        await page.evaluate("document.cookie = 'cleared=1'")
        await page.close()

    harness = browsing(project, [portal.origin], login=login).load()
    assert (await as_a_person(harness, portal.origin, monkeypatch, leave)).status == status
    assert bool(SavedLogins(harness._kernel, None).state) == (status == "done")


def test_the_login_command_says_what_is_missing(project, portal, monkeypatch):
    ran = browsing(project, [portal.origin]).cli("login", "http://127.0.0.1:1")
    assert (ran.code, "is not in browser.origins" in ran.err) == (2, True)
    monkeypatch.setattr("checkrein.tools.browser.manual_login.sys", type("Linux", (), {"platform": "linux"}))
    for name in {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        monkeypatch.delenv(name)
    ran = project.cli("login", portal.origin)
    assert (ran.code, "there is no screen" in ran.err) == (2, True)


def jar(**values):
    return {"cookies": [{"name": k, "value": v, "domain": "a", "path": "/"} for k, v in values.items()], "origins": []}


def test_a_browser_that_closes_late_does_not_undo_a_newer_sign_in(project, portal):
    kernel = browsing(project, [portal.origin]).load()._kernel
    SavedLogins(kernel, None).write(jar(sid="old", renewed="1", gone="1"), fresh=True)
    late = SavedLogins(kernel, None)
    SavedLogins(kernel, None).write(jar(sid="new", renewed="1", gone="1", other="1"), fresh=True)
    late.write(jar(sid="lapsed", renewed="2"), fresh=False)
    assert SavedLogins(kernel, None).state == jar(sid="new", renewed="2", other="1")
    late.path.unlink()
    late.write(jar(sid="again"), fresh=False)
    assert not late.path.exists()


async def test_a_damaged_file_counts_as_no_sign_in(project, portal):
    kernel = browsing(project, [portal.origin]).load()._kernel
    (saved := SavedLogins(kernel, None)).write(jar(sid=7), fresh=True)
    async with opened(project) as browser:
        assert await browser.context.cookies() == []
    for damage in (b"", b"\xff", b"[]", b'{"cookies": [1]}'):
        saved.path.write_bytes(damage)
        assert SavedLogins(kernel, None).state is None
