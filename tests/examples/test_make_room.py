"""The task list example, on a real server: through its API, and in Chromium."""

import asyncio
import json
import runpy
import socket
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx2
import pytest
import pytest_asyncio
import uvicorn
from playwright.async_api import expect

from checkrein import Actor
from checkrein.testing import Clock, temporary_harness

from support.chromium import chromium, open_page
from support.projects import ROOT

pytestmark = pytest.mark.asyncio(loop_scope="module")
fixture = pytest_asyncio.fixture(loop_scope="module")
expect.set_options(timeout=20_000)

EXAMPLE = ROOT / "examples" / "make-room"
GARAGE = {"title": "Clear out the garage", "minutes": 200, "notes": "The key is under the blue pot."}
OPERATOR = Actor("operator")
MARK = "zebra"


def piece(title=f"Feed the {MARK}", minutes=30, **more):
    return {"title": title, "minutes": minutes, **more}


def answer(*pieces, **more):
    return json.dumps({"pieces": pieces, **more})


OTHER = piece(f"Wash the {MARK}")
GOOD = [piece("Sort the boxes", 60), piece("Drive to the tip", 45), piece("Sweep the floor", 15)]
WRONG = {
    "prose": f"First feed the {MARK}.",
    "nothing": "",
    "broken JSON": answer(piece(), OTHER)[:-2],
    "cut off": {"text": answer(piece(), OTHER), "stop": "cut_off"},
    "a refusal": {"text": f"No {MARK} for you.", "stop": "refused"},
    "two answers": answer(piece(), OTHER) + answer(OTHER, piece()),
    "a bare list": json.dumps([piece(), OTHER]),
    "no pieces": answer(),
    "one piece": answer(piece()),
    "seven pieces": answer(*(piece(f"{MARK} {n}", 15) for n in range(7))),
    "14 minutes": answer(piece(minutes=14), OTHER),
    "241 minutes": answer(piece(minutes=241), OTHER),
    "a fraction of a minute": answer(piece(minutes=20.5), OTHER),
    "minutes in words": answer(piece(minutes=MARK), OTHER),
    "no minutes": answer({"title": MARK}, OTHER),
    "an empty title": answer(piece(""), OTHER),
    "a blank title": answer(piece("  "), OTHER),
    "a title of 80 characters": answer(piece(MARK * 16), OTHER),
    "a title twice": answer(OTHER, OTHER),
    "a title twice, respelt": answer(piece(f" WASH the {MARK} "), OTHER),
    "a minute over the total": answer(piece(minutes=240), piece(MARK, 61)),
    "a field too many": answer(piece(**{MARK: 1}), OTHER),
}


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        patch.delitem(sys.modules, "tasks", raising=False)
        yield SimpleNamespace(**runpy.run_path(str(EXAMPLE / "app.py")))
        sys.modules.pop("tasks", None)


@asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        running = asyncio.create_task(server.serve([listener]))
        try:
            async with httpx2.AsyncClient(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=600) as api:
                yield api
        finally:
            server.should_exit = True
            await running


class Room:
    """The running app, with a model that always says `line`."""

    def __init__(self):
        self.line, self.prompts, self.clock = answer(*GOOD), [], Clock()

    def model(self, prompt):
        self.prompts.append(prompt)
        return self.line

    async def tasks(self):
        return (await self.api.get("/api/list")).json()["tasks"]

    async def stuck(self, times=3):
        path = f"/api/tasks/{(await self.api.post('/api/tasks', json=GARAGE)).json()['id']}"
        for _ in range(times):
            await self.api.post(f"{path}/put-off")
        return path

    async def offer(self, path):
        return (await self.api.post(f"{path}/suggest")).raise_for_status().json()


@fixture
async def room(example, tmp_path, request):
    room = Room()
    model = None if getattr(request, "param", None) == "local" else room.model
    with temporary_harness(EXAMPLE / "checkrein.toml", model=model, clock=room.clock) as room.harness:
        async with serving(example.create_app(room.harness, example.Tasks(tmp_path / "tasks.db"))) as room.api:
            yield room


@pytest.mark.parametrize("wrong", WRONG)
async def test_a_wrong_answer_is_refused_unseen_and_the_task_is_untouched(room, wrong):
    room.line, path = WRONG[wrong], await room.stuck()
    before = (await room.api.get("/api/list")).json()
    response = await room.api.post(f"{path}/suggest")
    assert (response.status_code, list(response.json())) == (502, ["detail"])
    assert room.prompts
    assert MARK not in response.text
    assert (await room.api.get("/api/list")).json() == before


async def test_an_answer_at_every_limit_is_offered(room):
    pieces = [piece("x" * 79, 225), *(piece(f"Step {n}", 15) for n in range(5))]
    room.line = answer(*pieces)
    assert (await room.offer(await room.stuck()))["pieces"] == pieces


async def test_the_model_is_asked_only_after_three_times_and_gets_only_title_and_minutes(room):
    path = await room.stuck(times=2)
    assert ((await room.api.post(f"{path}/suggest")).status_code, room.prompts) == (409, [])
    await room.api.post(f"{path}/put-off")
    await room.offer(path)
    [prompt] = room.prompts
    assert [json.loads(message.text) for message in prompt.messages] == [{"title": GARAGE["title"], "minutes": 200}]
    assert "blue pot" not in repr(prompt)


async def test_a_grant_serves_only_its_own_task_and_only_once_in_a_race(room):
    path, other = await room.stuck(), await room.stuck()
    offer = await room.offer(path)
    assert "another subject" in (await room.api.post(f"{other}/accept", json=offer)).text
    both = await asyncio.gather(*(room.api.post(f"{path}/accept", json=offer) for _ in range(2)))
    assert sorted(response.status_code for response in both) == [200, 409]
    assert [task["title"] for task in await room.tasks()] == [*(p["title"] for p in GOOD), GARAGE["title"]]


async def test_a_task_that_changed_is_not_replaced(room):
    offer = await room.offer(path := await room.stuck())
    await room.api.post(f"{path}/put-off")
    before = await room.tasks()
    assert "was put off or finished" in (await room.api.post(f"{path}/accept", json=offer)).text
    assert await room.tasks() == before


async def test_pieces_that_changed_are_not_undone_and_the_offer_of_an_undo_ends(room):
    offer = await room.offer(path := await room.stuck())
    await room.api.post(f"{path}/accept", json=offer)
    await room.api.delete(f"/api/tasks/{(await room.tasks())[-1]['id']}")
    before = await room.tasks()
    assert "has since been" in (await room.api.post(f"/api/runs/{offer['run']}/undo")).text
    assert (len(before), await room.tasks()) == (2, before)
    assert (await room.api.get("/api/list")).json()["splits"] == []
    path = await room.stuck()
    await room.api.post(f"{path}/accept", json=await room.offer(path))
    assert len((await room.api.get("/api/list")).json()["splits"]) >= 1
    room.clock.advance("8d")
    assert (await room.api.get("/api/list")).json()["splits"] == []


async def test_bad_requests_get_a_sentence_and_change_nothing(room):
    for path, body, status in [
        ("tasks", {"title": " ", "minutes": 30}, 422),
        ("tasks", {"title": "\ud800", "minutes": 30}, 422),
        ("tasks", {"title": "x", "minutes": 30, "notes": "\ud800"}, 422),
        (f"tasks/{2**70}/put-off", None, 422),
        ("tasks/7/suggest", None, 404),
        ("tasks/7/accept", {"grant": "made up", "pieces": GOOD}, 409),
        ("runs/unknown/undo", None, 422),
    ]:
        headers = {"Content-Type": "application/json"}
        response = await room.api.post(f"/api/{path}", content=json.dumps(body), headers=headers)
        assert (response.status_code, type(response.json()["detail"])) == (status, str), path
    assert await room.tasks() == []


async def test_the_app_starts_on_the_named_database_and_serves_the_committed_manifest(example, tmp_path, monkeypatch):
    monkeypatch.setenv("MAKE_ROOM_DB", str(tmp_path / "mine.db"))
    async with serving(example.start()) as api:
        await api.post("/api/tasks", json=GARAGE)
        served = (await api.get("/manifest.json")).json()
    assert [task.title for task in example.Tasks(tmp_path / "mine.db").all()] == [GARAGE["title"]]
    assert served == json.loads((EXAMPLE / "manifests" / "split.json").read_text())


@pytest.mark.parametrize("room", ["local"], indirect=True)
async def test_whatever_the_real_local_model_says_is_checked_and_changes_nothing_by_itself(room):
    path = await room.stuck()
    before = await room.tasks()
    response = await room.api.post(f"{path}/suggest")
    [run] = await room.harness.runs()
    assert run.tokens.output > 0
    assert response.status_code == (200 if run.status == "suggested" else 502)
    assert await room.tasks() == before
    if response.is_success:
        (await room.api.post(f"{path}/accept", json=response.json())).raise_for_status()
        assert [piece(task["title"], task["minutes"]) for task in await room.tasks()] == response.json()["pieces"]
        await room.api.post(f"/api/runs/{run.run}/undo")
        assert await room.tasks() == before


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@fixture
async def page(browser, room):
    await room.stuck()
    async with open_page(browser, str(room.api.base_url)) as page:
        yield page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def shows(page, status, *titles):
    await expect(page.get_by_role("status")).to_contain_text(status)
    await expect(page.locator("#tasks h2")).to_have_text(list(titles))


async def test_by_keyboard_put_off_three_times_suggest_rename_accept_and_undo(page, room):
    await button(page, "Done").press("Enter")
    await shows(page, "")
    await page.get_by_label("Task", exact=True).fill("<i>Move</i> house")
    await page.keyboard.press("Enter")
    await button(page, "Put off").focus()
    for times in ("once", "2 times", "3 times"):
        await expect(button(page, "Make room")).to_have_count(0)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text(f"put off {times}")).to_be_visible()
    before = await room.tasks()

    await page.keyboard.press("Shift+Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Title").first).to_be_focused()
    await page.keyboard.press("ControlOrMeta+a")
    await page.keyboard.type("<b>Pack</b> up")
    await page.keyboard.press("Enter")
    await shows(page, "“<i>Move</i> house” was replaced", "<b>Pack</b> up", "Drive to the tip", "Sweep the floor")

    await page.reload()
    await button(page, "Undo").press("Enter")
    await shows(page, "back as it was", "<i>Move</i> house")
    assert await room.tasks() == before


async def test_an_undo_is_no_longer_offered_once_a_piece_has_changed(page):
    await button(page, "Make room").click()
    await button(page, "Accept").click()
    await expect(button(page, "Undo")).to_be_visible()
    await button(page, "Done").first.click()
    await expect(button(page, "Undo")).to_have_count(0)


async def test_an_edit_that_breaks_a_rule_can_be_mended(page, room):
    await button(page, "Make room").click()
    minutes = page.get_by_role("dialog").get_by_label("Minutes")
    await minutes.first.fill("240")
    await minutes.last.fill("16")
    await button(page, "Accept").click()
    await expect(page.get_by_role("alert")).to_contain_text("one and a half times")
    await minutes.last.fill("15")
    await button(page, "Accept").click()
    await shows(page, "was replaced", *(p["title"] for p in GOOD))
    assert [task["minutes"] for task in await room.tasks()] == [240, 45, 15]


async def test_escape_drops_the_suggestion(page, room):
    await button(page, "Make room").click()
    await button(page, "Accept").press("Escape")
    await shows(page, "stays as it is", GARAGE["title"])
    assert [run.status for run in await room.harness.runs()] == ["cancelled"]


async def test_an_expired_grant_is_refused_on_the_page(page, room):
    await button(page, "Make room").click()
    await button(page, "Accept").wait_for()
    room.clock.advance("121s")
    await button(page, "Accept").click()
    await shows(page, "expired", GARAGE["title"])


async def test_a_double_click_asks_once_and_applies_once(page, room):
    await button(page, "Make room").dblclick()
    await button(page, "Accept").dblclick()
    await shows(page, "was replaced", *(p["title"] for p in GOOD))
    assert (len(room.prompts), len(await room.tasks())) == (1, len(GOOD))


async def test_the_switch_turned_off_midway_refuses_the_accept_and_hides_the_button(page, room):
    await button(page, "Make room").click()
    await button(page, "Accept").wait_for()
    await room.harness.off("split", actor=OPERATOR)
    await button(page, "Accept").click()
    await shows(page, "switched off", GARAGE["title"])
    await expect(button(page, "Make room")).to_have_count(0)


async def test_the_page_says_when_the_model_gave_nothing_usable(page, room):
    room.line = WRONG["a title twice"]
    await button(page, "Make room").click()
    await shows(page, "nothing usable", GARAGE["title"])
    assert MARK not in await page.content()


async def test_tasks_that_are_added_while_the_model_thinks_are_kept(page, room):
    thinking = []
    await page.route("**/suggest", lambda route: thinking.append(route))
    await button(page, "Make room").click()
    title = page.locator("#add [name=title]")
    for text in ("One", "Two"):
        await title.fill(text)
        await title.press("Enter")
    await title.fill("Half typ")
    await shows(page, "Asking the model", GARAGE["title"], "One", "Two")
    await thinking[0].continue_()
    await button(page, "Keep the task").click()
    await shows(page, "stays as it is", GARAGE["title"], "One", "Two")
    await expect(title).to_have_value("Half typ")


async def test_an_edit_outlives_a_lost_connection_and_an_expired_grant(page, room):
    await button(page, "Make room").click()
    await (title := page.locator("#pieces [name=title]").first).fill("Mine")
    await page.route("**/accept", lambda route: route.abort(), times=1)
    await button(page, "Accept").click()
    await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    room.clock.advance("121s")
    await button(page, "Accept").click()
    await expect(page.locator("#status.problem")).to_contain_text("expired")
    await button(page, "Make room").click()
    await expect(page.get_by_role("alert")).to_contain_text("as you left them")
    await expect(title).to_have_value("Mine")


async def test_a_message_is_in_view_on_a_long_list_and_a_short_task_offers_no_split(page, room):
    for _ in range(15):
        short = (await room.api.post("/api/tasks", json={"title": "Short", "minutes": 15})).json()["id"]
    for _ in range(3):
        await room.api.post(f"/api/tasks/{short}/put-off")
    await page.reload()
    await expect(button(page, "Make room")).to_have_count(1)
    await room.api.delete(f"/api/tasks/{short}")
    await button(page, "Put off").last.click()
    await expect(page.locator("#status.problem")).to_be_in_viewport()
