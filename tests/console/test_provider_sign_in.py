"""Sign-in through OpenID Connect, against a real provider."""

import socket
import time
from contextlib import ExitStack
from datetime import timedelta
from html import unescape

import pytest

from checkrein import ConfigError, SignInConfig, console_app
from checkrein.console import oidc
from checkrein.core.errors import NotAllowed
from checkrein.testing import Clock

from support.consoles import serving, wait_for
from support.identity_providers import SECRET, identity_provider
from support.shops import decide, ok


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with identity_provider(tmp_path_factory.mktemp("provider")) as provider:
        yield provider


@pytest.fixture
def provider(running, monkeypatch):
    monkeypatch.setenv("OIDC_SECRET", SECRET)
    running.reset()
    return running


@pytest.fixture
def serve(provider, project):
    def start(more='client_secret = "oidc"'):
        console = stack.enter_context(serving(provider.shop(project, more).load(clock=Clock()), deps=[]))
        provider.register(console.url, public="client_secret" not in more)
        return console

    with ExitStack() as stack:
        yield start


def at_provider(browser, name="ida", **form):
    """Signs in there, and gives the address that the provider sends the browser back to."""
    page = browser.get("/sign-in/provider", follow_redirects=True)
    resumed = browser.post(page.url, data={"name": name, **form}).headers["location"]
    return browser.get(resumed).headers["location"]


def sign_in(console, name="ida"):
    browser = console.client()
    return browser, browser.get(at_provider(browser, name), follow_redirects=True)


def is_in(browser):
    return {200: True, 401: False}[browser.get("/v1/runs").status_code]


@pytest.mark.databases("sqlite", "postgres")
def test_claims_give_the_role_and_the_groups_and_the_record_names_the_provider(serve, provider, project):
    console = serve()
    held = decide(console.client("requester"), what="firewall")
    approve = f"/v1/approvals/{held['approvals'][0]}/approve"
    provider.person("vic", groups=["staff"])
    provider.person("lee", groups=["leads", "netsec"])
    assert [sign_in(console, name)[0].post(approve, json={}).status_code for name in ("vic", "lee")] == [403, 403]

    browser, _ = sign_in(console)
    ok(browser.post(approve, json={}))
    record = console.harness._kernel.journal
    (answer,) = [event for event in record.fold(record.rows(held["run"])).events if event.kind == "approved"]
    assert (answer.by.id, answer.by.groups, answer.facts["issuer"]) == ("ida@acme.test", ("netsec",), provider.issuer)
    assert f"Authenticated by {provider.issuer}." in browser.get(f"/runs/{held['run']}").text
    assert provider.issuer in project.cli("show", held["run"]).out
    shown = wait_for(console.harness.show(decide(browser)["run"]))
    assert (shown["issuer"], shown["verified"]) == (provider.issuer, True)

    session = dict(browser.cookies.items())
    browser.post("/sign-out")
    assert not is_in(console.client(cookies=session))


def test_a_session_expires_and_a_removed_member_comes_back_without_the_group(serve, provider):
    console = serve('client_secret = "oidc"\nsession = "1h"')
    browser, _ = sign_in(console)
    provider.person("ida", groups=["leads"])
    console.harness._kernel.clock.advance(timedelta(minutes=59))
    assert is_in(browser)
    console.harness._kernel.clock.advance(timedelta(minutes=2))
    assert not is_in(browser)
    assert browser.get("/sign-in/provider", follow_redirects=True).url.path == "/"
    (approval,) = decide(console.client("requester"), what="firewall")["approvals"]
    refused = browser.post(f"/v1/approvals/{approval}/approve", json={})
    assert (refused.status_code, "netsec" in refused.text) == (403, True)


def test_a_tenant_sees_only_its_own_runs_and_nobody_gets_in_without_a_role_a_tenant_or_a_verified_name(serve, provider):
    console = serve('tenant_claim = "org"')
    decide(console.client("admin"))
    provider.person("ida", groups=["leads"], org="north")
    browser, _ = sign_in(console)
    own = decide(browser)
    assert own["tenant"] == "north"
    assert browser.get("/v1/runs").text.count('"run"') == 1
    for claims, said in [
        ({"groups": ["chess", "admin"], "org": "north"}, "has no role"),
        ({"groups": ["leads"]}, 'one value for "org"'),
        ({"groups": ["leads"], "org": "north", "email_verified": False}, "has not verified"),
    ]:
        provider.person("eve", **claims)
        browser, page = sign_in(console, "eve")
        assert (page.status_code, said in unescape(page.text), is_in(browser)) == (403, True, False)


def test_an_answer_counts_once_and_only_with_the_state_nonce_and_verifier_of_the_browser_that_asked(serve, caplog):
    console = serve()
    browser, other = console.client(), console.client()
    back = at_provider(browser)
    at_provider(other)
    assert (other.get(back).status_code, is_in(other)) == (401, False)
    kept = dict(browser.cookies.items())
    assert (browser.get(back).status_code, is_in(browser)) == (303, True)
    assert console.client(cookies=kept).get(back).status_code == 503

    for part, cause in enumerate(["nonce", "invalid_grant"]):
        caplog.clear()
        back = at_provider(browser := console.client())
        (cookie,) = [cookie for cookie in browser.cookies.jar if cookie.path == "/sign-in/callback"]
        cookie.value = ".".join(one + "x" * (at == part) for at, one in enumerate(cookie.value.split(".")))
        assert (browser.get(back).status_code, is_in(browser), cause in caplog.text) == (503, False, True)

    browser = console.client()
    assert browser.get(at_provider(browser, cancel="yes")).status_code == 401


def test_an_id_token_that_the_provider_s_key_did_not_sign_is_refused(serve, provider, caplog):
    provider.set(wrong_key=True)
    browser, page = sign_in(serve())
    assert (page.status_code, is_in(browser), "bad_signature" in caplog.text) == (503, False, True)


def test_a_signed_id_token_is_refused_for_another_issuer_audience_time_or_nonce(serve, provider, caplog):
    console = serve()
    provider.set(id_token={"note": "changed, and signed again"})
    assert is_in(sign_in(console)[0])
    for claims, cause in [
        ({"iss": f"{provider.issuer}/other"}, "'iss'"),
        ({"aud": "another-client"}, "'aud'"),
        ({"aud": ["console", "another-client"], "azp": "another-client"}, "azp"),
        ({"exp": int(time.time()) - 180}, "expired"),
        ({"exp": None}, "exp"),
        ({"nonce": "another"}, "nonce"),
        ({"nonce": None, "nonce_supported": False}, "nonce"),
    ]:
        caplog.clear()
        provider.set(id_token=claims)
        browser, page = sign_in(console)
        assert (page.status_code, is_in(browser), cause in caplog.text) == (503, False, True), (claims, caplog.text)


def test_a_session_ends_with_a_change_to_its_row_or_to_the_settings(serve):
    console = serve()
    edited, kept = sign_in(console)[0], sign_in(console)[0]
    kernel = console.harness._kernel
    kernel.config.sign_in.roles["admin"] = ["chess"]
    assert not is_in(kept)
    del kernel.config.sign_in.roles["admin"]
    assert is_in(kept)
    with kernel.journal.database.writing() as database:
        database.execute("UPDATE provider_sessions SET person = replace(person, 'approver', 'admin')")
    assert not is_in(edited)


def test_tokens_work_while_the_provider_is_down(provider, project, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setattr(provider, "issuer", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with serving(provider.shop(project).load()) as console:
            browser = console.client()
            assert browser.get("/sign-in/provider").status_code == 503
            browser.post("/sign-in", data={"token": console.tokens["viewer"]})
            assert is_in(browser)


def test_the_manifest_names_the_provider_s_groups_behind_a_flow_s_approvers(provider, project):
    said = provider.shop(project).cli("manifest", "infra", "--json").out
    assert '"provider_groups":{"netsec":["network"]}' in "".join(said.split())


def test_an_empty_client_secret_stops_the_console_at_its_start(provider, project, monkeypatch):
    monkeypatch.delenv("OIDC_SECRET")
    with pytest.raises(ConfigError, match="OIDC_SECRET"):
        console_app(provider.shop(project).load())


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("http://localhost", "http://id.acme.test", "https://"),
        ('netsec = "network"', 'netsek = "network"', "netsek"),
        ('viewer = "staff"', 'owner = "staff"', "viewer"),
        ('client_secret = "oidc"', 'client_secret = "other"', r"\[secrets\]"),
        ('label = "Acme"', 'session = "30d"', "7d"),
    ],
)
def test_a_mistake_in_the_settings_is_named(provider, project, old, new, said):
    file = provider.shop(project).root / "checkrein.toml"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(ConfigError, match=said):
        project.load()


def test_a_claim_can_be_nested_or_named_by_an_address_and_a_name_must_be_one_printable_value():
    settings = SignInConfig(
        issuer="https://id.acme.test",
        client_id="console",
        name_claim="sub",
        roles_claim="realm_access.roles",
        groups_claim="https://acme.test/groups",
        roles={"admin": ["owner"], "viewer": ["staff"]},
        groups={"netsec": ["network"]},
    )
    claims = {"sub": "7", "realm_access": {"roles": ["staff", {}, "owner"]}, "https://acme.test/groups": "network"}
    actor, role = oidc.identify(settings, claims)
    assert (actor.id, actor.groups, role) == ("7", ("netsec",), "admin")
    for change in ({"sub": ["a", "b"]}, {"sub": "a\nb"}, {"sub": True}, {"realm_access": "owner"}):
        with pytest.raises(NotAllowed):
            oidc.identify(settings, claims | change)
