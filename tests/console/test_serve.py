import json
import signal
import socket
from contextlib import contextmanager

import httpx2

from checkrein.kernel.tokens import lacks_first_admin

from support.shops import decide, ok


@contextmanager
def served(project, *words):
    """The process, what it announced, and a client."""
    with project.start("serve", "--port", 0, "--json", "--as", "ana", *words) as process:
        try:
            said = json.loads(process.stdout.readline())
            with httpx2.Client(base_url=said["url"], timeout=60, trust_env=False) as client:
                yield process, said, client
        finally:
            process.kill()


def test_the_first_start_prints_a_link_and_a_later_one_keeps_the_session(project):
    with served(project.decision()) as (process, said, browser):
        assert said["url"].startswith("http://127.0.0.1:")
        assert browser.get("/v1/runs").status_code == 401
        assert browser.get(said["sign_in"], follow_redirects=True).status_code == 200
        assert decide(browser)["actor"] == "ana"
        with browser.stream("GET", "/v1/events") as stream:
            process.send_signal(signal.SIGTERM)
            assert stream.read().startswith(b"retry:")
        assert process.communicate(timeout=60) == ("", "")
        cookies = browser.cookies

    with served(project, "--allow-host", "console.test") as (process, said, browser):
        assert said["sign_in"] is None
        assert project.cli("token", "link", "ana", "--url", "http://127.0.0.1:8765").out.count(":8765/") == 1
        link = project.cli("token", "link", "ana").out.strip()
        assert link.startswith(said["url"])
        assert browser.get(link).status_code == 303
        browser.cookies = cookies
        assert len(ok(browser.get("/v1/runs"))["items"]) == 1
        assert ok(browser.get("/v1/manifests/infra", headers={"Host": "console.test"}))["name"] == "infra"


def test_a_program_s_token_does_not_use_up_the_first_start_and_a_revoked_admin_stays_out(project):
    project.decision().cli("token", "add", "ci", "--role", "requester")
    with served(project) as (_, said, browser):
        assert browser.get(said["sign_in"]).status_code == 303
        ok(browser.delete("/v1/tokens/ana"))
    assert not lacks_first_admin(project.load()._kernel, "ana")


def test_a_port_in_use_is_one_line_and_uses_up_no_first_start(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = project.decision().cli("serve", "--port", taken.getsockname()[1])
    assert (ran.code, ran.err.count("\n")) == (2, 1)
    assert "choose another --port" in ran.err
    assert project.cli("token", "list", "--json").lines == []


def test_a_console_is_not_served_for_one_tenant(project):
    ran = project.decision().cli("serve", "--port", 0, "--tenant", "acme")
    assert ran.code == 2
    assert "No such option" in ran.err
