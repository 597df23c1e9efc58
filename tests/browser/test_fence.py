"""What lies outside the fence is a second server of our own, which must never be connected to."""

import asyncio
import socket

import pytest
import pytest_asyncio
from playwright.async_api import Error
from websockets.asyncio.server import serve

from checkrein import ConfigError

from support.portals import browsing, opened, serving
from support.projects import Project

together = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def inside():
    with serving() as portal:
        yield portal


@pytest.fixture(scope="module")
def outside():
    with serving() as portal:
        yield portal


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sockets():
    async with serve(lambda connection: connection.send("hello"), "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(tmp_path_factory, inside, outside, sockets):
    # The outside server is declared under another scheme and another name, and neither may open it.
    near = [outside.origin.replace("http:", "https:"), outside.origin.replace("127.0.0.1", "localhost")]
    origins = [inside.origin, f"http://{sockets}", *near]
    async with opened(browsing(Project(tmp_path_factory.mktemp("fence")), origins, login="")) as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, inside, outside):
    inside.pages["/"] = "<h1>Inside</h1>"
    page = browser.context.pages[0] if browser.context.pages else await browser.context.new_page()
    await page.goto(inside.origin)
    browser.blocked()
    yield page
    assert outside.connections == 0


async def refusal(browser):
    async with asyncio.timeout(60):
        while not (blocked := browser.blocked()):
            await asyncio.sleep(0.01)
    return blocked


async def fails(page, url):
    """Also waits for Chromium's error page, which would cut the next navigation short."""
    async with page.expect_event("framenavigated"):
        with pytest.raises(Error, match="net::ERR"):
            await page.goto(url)


@together
async def test_another_port_is_refused_and_reported_once(browser, page, outside):
    await fails(page, outside.origin)
    assert browser.blocked() == [outside.origin]
    await asyncio.sleep(1.5)  # Left to itself, Chromium reloads an error page after a second.
    assert browser.blocked() == []


@together
async def test_a_declared_host_is_not_reached_by_another_name(browser, page, inside):
    before = inside.paths.count("/aliased")
    await fails(page, alias := inside.origin.replace("127.0.0.1", "localhost") + "/aliased")
    assert (inside.paths.count("/aliased"), browser.blocked()) == (before, [alias.removesuffix("/aliased")])


@together
async def test_a_chain_of_redirects_stops_at_the_fence(browser, page, inside, outside):
    inside.pages |= {"/one": ("", {"Location": "/two"}), "/two": ("", {"Location": outside.origin})}
    await fails(page, f"{inside.origin}/one")
    assert browser.blocked() == [outside.origin]


REQUESTS = {
    "fetch": "fetch(url, { mode: 'no-cors' }).catch(() => {})",
    "redirected fetch": "fetch('/away', { mode: 'no-cors' }).catch(() => {})",
    "image": "new Image().src = url",
    "beacon": "navigator.sendBeacon(url, 'x')",
    "event stream": "const source = new EventSource(url); source.onerror = () => source.close()",
    "frame": "document.body.innerHTML = `<iframe src=${url}></iframe>`",
    "form": "document.body.innerHTML = `<iframe name=f></iframe><form method=post target=f action=${url}>`;"
    "document.forms[0].submit()",
    "WebSocket": "new WebSocket(url.replace('http', 'ws'))",
    "worker": "new Worker('/worker.js')",
    "service worker": "navigator.serviceWorker.register('/worker.js')",
    "pop-up": "open(url)",
}


@together
@pytest.mark.parametrize("kind", REQUESTS)
async def test_a_pages_own_requests_stop_at_the_fence(browser, page, inside, outside, kind):
    inside.pages |= {"/away": ("", {"Location": outside.origin}), "/worker.js": f"fetch('{outside.origin}')"}
    await page.evaluate(f"url => {{ {REQUESTS[kind]} }}", outside.origin)
    assert await refusal(browser) == [outside.origin]


@together
async def test_hints_and_shared_workers_reach_nothing(page, inside, outside):
    hints = "".join(f"<link rel={rel} href={outside.origin}/x>" for rel in ("preconnect", "prefetch"))
    rules = f'<script type=speculationrules>{{"prefetch": [{{"urls": ["{outside.origin}/y"]}}]}}</script>'
    inside.pages["/hints"] = hints + rules
    inside.pages["/shared.js"] = f"""onconnect = ({{ ports: [port] }}) =>
        fetch('{outside.origin}', {{ mode: 'no-cors' }}).then(() => 'reached', () => 'refused')
        .then(outcome => port.postMessage(outcome))"""
    await page.goto(f"{inside.origin}/hints")
    asked = "new Promise(done => new SharedWorker('/shared.js').port.onmessage = event => done(event.data))"
    assert await page.evaluate(asked) == "refused"


@together
async def test_a_websocket_to_a_declared_origin_works(browser, page, sockets):
    said = "url => new Promise(done => new WebSocket(url).onmessage = event => done(event.data))"
    assert await page.evaluate(said, f"ws://{sockets}") == "hello"
    assert browser.blocked() == []


@together
async def test_webrtc_and_webtransport_send_nothing(page):
    script = """async ([udp, tcp]) => {
      const urls = [`stun:127.0.0.1:${udp}`, `turn:127.0.0.1:${udp}`, `turn:127.0.0.1:${tcp}?transport=tcp`];
      const peer = new RTCPeerConnection({ iceServers: [{ urls, username: "u", credential: "c" }] });
      peer.createDataChannel("d");
      const gathered = new Promise(done => { peer.onicecandidate = event => done(event.candidate?.candidate); });
      await peer.setLocalDescription();
      const transport = new WebTransport(`https://127.0.0.1:${udp}`).ready.then(() => "reached", () => "refused");
      // Where there is no network to gather on, nothing says that gathering has ended.
      return [await Promise.race([gathered, new Promise(done => setTimeout(done, 500))]), await transport];
    }"""
    with socket.socket(type=socket.SOCK_DGRAM) as listener, serving() as relay:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        assert await page.evaluate(script, [listener.getsockname()[1], relay.server_port]) == [None, "refused"]
        with pytest.raises(BlockingIOError):
            listener.recv(1)
        assert relay.connections == 0


@together
@pytest.mark.parametrize("prefix", ["", "view-source:"])
async def test_a_file_is_never_opened(browser, page, tmp_path, prefix):
    (file := tmp_path / "notes.txt").write_text("private words")
    await fails(page, prefix + file.as_uri())
    assert browser.blocked() == ["file:"]


@pytest.mark.parametrize(
    "origin",
    ["file:///tmp", "https://*.shop.example", "https://.shop.example", "http://a<b", "http://a:0", "a.example"],
)
def test_an_origin_that_is_not_one_host_fails_the_load(project, origin):
    with pytest.raises(ConfigError, match=r"browser\.origins"):
        browsing(project, [origin], login="").load()
