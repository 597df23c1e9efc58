"""No browser process outlives a run, and one that cannot start is a line of advice."""

import asyncio
import os
import signal
import sys
import threading

import pytest

from checkrein import ConfigError
from checkrein.tools.browser import chromium

from support.agents import call, calls
from support.portals import LOGIN, VARIABLES, browsing, opened, serving
from support.processes import all_end, below


@pytest.fixture
def portal(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    with serving() as portal:
        yield portal


def test_nothing_outlives_a_harness_that_is_killed(project, portal):
    asked, release = threading.Event(), threading.Event()
    portal.pages["/slow"] = lambda _: asked.set() or (release.wait(60) and "Late")
    browsing(project, [portal.origin], calls(call("go_to", url=f"{portal.origin}/slow")))
    with project.start("run", "support", "Look.") as process:
        try:
            assert asked.wait(120)
            started = below(process.pid)
        finally:
            process.kill()
        assert any("--type=renderer" in line for line in started.values())
        assert all_end(started)
    release.set()


@pytest.mark.parametrize("fate", ["well", "hung", "killed", "driver killed"])
async def test_closing_ends_every_process_whatever_became_of_the_browser(project, portal, monkeypatch, fate):
    before = below(os.getpid())
    async with opened(browsing(project, [portal.origin])) as browser:
        started = {pid: line for pid, line in below(os.getpid()).items() if pid not in before}
        driver = next(pid for pid, line in started.items() if "run-driver" in line)
        main = next(pid for pid, line in started.items() if "--remote-debugging-pipe" in line and "--type=" not in line)
        assert browser.alive
        if fate == "hung":
            monkeypatch.setattr(chromium, "PATIENCE", 0.2)
            os.kill(main, signal.SIGSTOP)
        elif fate == "killed":
            os.kill(main, signal.SIGKILL)
            async with asyncio.timeout(60):
                while browser.alive:
                    await asyncio.sleep(0.01)
        elif fate == "driver killed":
            os.kill(driver, signal.SIGKILL)
            assert all_end(started)
            assert (await browser.probe(), browser.alive) == (False, False)
    assert not browser.alive
    assert all_end(started)


@pytest.mark.parametrize("stage", ["run-driver", "--remote-debugging-pipe"])
async def test_a_start_that_is_cancelled_leaves_nothing(project, portal, stage):
    before, harness = below(os.getpid()), browsing(project, [portal.origin]).load()
    opening = asyncio.create_task(chromium.Chromium.open(harness.config.browser, harness._kernel, None))
    while not any(stage in line for pid, line in below(os.getpid()).items() if pid not in before):
        await asyncio.sleep(0.001)
    started = below(os.getpid()).keys() - before.keys()
    if opening.cancel():
        with pytest.raises(asyncio.CancelledError):
            await opening
    else:
        await opening.result().close()
    assert all_end(started)


async def test_a_browser_that_does_not_start_is_one_line_and_was_given_no_secret(project, portal, monkeypatch):
    program = project.write("broken", f'#!/bin/sh\n(env; echo "$@") > {project.root}/given\nexit 1\n')
    program.chmod(0o700)
    monkeypatch.setenv("CHECKREIN_CHROMIUM", str(program))
    with pytest.raises(ConfigError, match=r"\A.*broken did not start.*CHECKREIN_CHROMIUM.*\Z"):
        async with opened(browsing(project, [portal.origin], browser="sandbox = true")):
            pass
    given = (project.root / "given").read_text()
    assert ("PATH=" in given, "PORTAL_" in given, "--no-sandbox" in given) == (True, False, False)


def test_a_missing_chromium_is_named_by_doctor_and_by_a_run(project, portal, monkeypatch):
    monkeypatch.setenv("PATH", str(project.root))
    browsing(project, [portal.origin], calls(call("go_to", url=portal.origin)))
    for words in (["doctor"], ["run", "support", "Look."]):
        ran = project.cli(*words)
        assert ran.code != 0
        assert "Chromium is not on PATH; install it" in ran.out + ran.err


def test_a_missing_extra_is_one_line(project, portal, monkeypatch):
    monkeypatch.setitem(sys.modules, "playwright.async_api", None)
    for name in ("manual_login", "chromium"):
        monkeypatch.delitem(sys.modules, f"checkrein.tools.browser.{name}", raising=False)
    ran = browsing(project, [portal.origin]).cli("login", portal.origin)
    assert (ran.code, ran.err.count("\n"), '"checkrein[browser]"' in ran.err) == (2, 1, True)


@pytest.mark.parametrize(
    ("login", "seed", "status", "said"),
    [
        (LOGIN, "JBSWY3DPEHPK3PXP", "ok", "starts, and can reach only"),
        (LOGIN, "not base 32!", "problem", "neither a base32 seed"),
        (LOGIN.replace("#logout", "a["), "JBSWY3DPEHPK3PXP", "problem", "is not a CSS selector"),
    ],
    ids=["sound", "seed", "selector"],
)
async def test_doctor_tries_the_browser_and_visits_no_site(project, portal, monkeypatch, login, seed, status, said):
    monkeypatch.setenv("PORTAL_SEED", seed)
    [found] = [c for c in await browsing(project, [portal.origin], login=login).load().doctor() if c.check == "browser"]
    assert (found.status, said in found.message, portal.connections) == (status, True, 0)
