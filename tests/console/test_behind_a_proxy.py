"""The console in real Chromium, behind nginx with TLS, at the root and mounted under a prefix."""

from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from support.consoles import serving
from support.identity_providers import SECRET, identity_provider
from support.nginx import nginx
from support.shops import decide

pytestmark = pytest.mark.asyncio(loop_scope="module")
PATIENCE = 60_000


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with identity_provider(tmp_path_factory.mktemp("provider")) as provider:
        yield provider


@pytest.fixture(params=["", "/ops/review"], ids=["root", "prefix"])
def proxied(request, provider, project, tmp_path_factory, monkeypatch):
    """The console, and its address through the proxy."""
    monkeypatch.setenv("OIDC_SECRET", SECRET)
    with (
        serving(provider.shop(project).load(), prefix=request.param, deps=[]) as console,
        nginx(tmp_path_factory.mktemp("nginx"), console.url.removesuffix(request.param)) as origin,
    ):
        provider.register(origin + request.param)
        yield console, origin + request.param


async def test_a_person_signs_in_approves_and_signs_out_without_leaving_https_or_the_prefix(proxied, provider, tab):
    console, home = proxied
    asked, failed = [], []

    async def cookies():
        found = await context.cookies()
        return [(one["path"], one["secure"], one["httpOnly"]) for one in found if one["name"].startswith("checkrein")]

    async with await (await tab(0)).context.browser.new_context(ignore_https_errors=True) as context:
        page = await context.new_page()
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: asked.append(request.url))
        page.on("response", lambda got: got.status >= 400 and got.url.startswith(home) and failed.append(got.url))
        page.on("pageerror", lambda error: failed.append(error))
        only_ours = [(f"{urlsplit(home).path}/", True, True)]

        await page.goto(f"{home}/runs?status=waiting")
        assert await cookies() == only_ours
        await page.get_by_role("link", name="Sign in with Acme").click()
        await page.get_by_label("Name").fill("ida")
        await page.get_by_role("button", name="Continue").click()
        await page.wait_for_url(f"{home}/runs?status=waiting")
        assert await cookies() == only_ours

        async with page.expect_response(lambda got: "/v1/events" in got.url):
            await page.get_by_role("link", name="Inbox").click()
        # It can only appear if the proxy passes the event stream on as it comes.
        held = decide(console.client("requester"), what="firewall")
        approve = page.get_by_role("button", name="Approve", exact=True)
        await approve.click()
        await expect(approve).to_have_count(0, timeout=PATIENCE)
        await page.goto(f"{home}/runs/{held['run']}")
        await expect(page.get_by_text(f"Authenticated by {provider.issuer}.")).to_be_visible(timeout=PATIENCE)

        await page.get_by_role("button", name="Sign out").click()
        await page.wait_for_url(f"{home}/sign-in")
        assert await cookies() == []
        await page.get_by_label("Or use a token").fill(console.tokens["viewer"])
        await page.keyboard.press("Enter")
        await page.wait_for_url(f"{home}/")
        assert await cookies() == only_ours
        # Starlette answers a spare slash with a redirect to a whole address, scheme and all.
        await page.goto(f"{home}/spend/")
        assert page.url == f"{home}/spend"

    assert failed == []
    assert [url for url in asked if not url.startswith((f"{home}/", f"{provider.issuer}/"))] == []


async def test_the_sign_in_page_with_a_provider_is_accessible(provider, project, visit, accessible):
    with serving(provider.shop(project, "").load()) as console:
        await accessible(await visit(console, None))
