"""Which pages are login walls, and how code gets past them."""

import pyotp
import pytest
import pytest_asyncio

from checkrein import ConfigError
from checkrein.tools.browser.login_required import LoginRequired

from support.portals import FORM, LOGIN, PASSWORD, SEED, SIGNED_IN, USER, VARIABLES, browsing, door_of, opened, serving
from support.projects import Project

pytestmark = pytest.mark.asyncio(loop_scope="module")
HANDLED = 'when = "#password"\nsuccess = "#logout"\nhandler = "tools.py:enter"'


@pytest.fixture(scope="module")
def sites():
    with serving() as portal, serving() as other:
        yield portal, other


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(tmp_path_factory, sites):
    async with opened(browsing(Project(tmp_path_factory.mktemp("walls")), [s.origin for s in sites])) as browser:
        await browser.context.new_page()
        yield browser


@pytest.fixture
def portal(sites, monkeypatch):
    for site in sites:
        site.reset()
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    return sites[0]


@pytest.fixture
def visit(project, browser, sites, portal):
    async def visit(path="/orders", on=portal, **settings):
        visit.door, visit.run = door_of(browsing(project, [site.origin for site in sites], **settings), browser)
        await visit.page.goto(on.origin + path)
        return await visit.door.admit(visit.page, on.origin + path)

    visit.page = browser.context.pages[0]
    return visit


async def test_a_form_is_filled_in_and_the_wanted_page_comes_back(visit, portal):
    assert await visit("/orders?page=2") is True
    assert visit.page.url == f"{portal.origin}/orders?page=2"
    assert portal.posts == [{"user": USER, "password": PASSWORD}]
    assert await visit("/orders") is False


async def test_asking_for_the_login_page_itself_ends_inside(visit, portal):
    assert await visit("/login") is True
    assert (visit.page.url, len(portal.posts)) == (f"{portal.origin}/home", 1)


async def test_a_form_of_several_steps_in_a_shadow_root_is_followed_with_no_page_load(visit, portal):
    portal.form = """<div id=host></div><script>
      const root = host.attachShadow({ mode: "open" }), sent = {};
      root.innerHTML = "<input id=user name=user><input id=password name=password type=password hidden><button>Next";
      root.addEventListener("input", ({ target }) => { sent[target.name] = target.value });
      const [user, password, button] = root.children;
      button.onclick = () => password.hidden ? setTimeout(() => { password.hidden = false }, 100)
        : fetch("/session", { method: "POST", body: new URLSearchParams(sent) }).then(() => { location = "/home" });
    </script>"""
    login = """when = "#user"\nfill = { "#user" = "user" }\nsubmit = "button"\nsuccess = "#logout"
    steps = [{ when = "#password", fill = { "#password" = "password" }, submit = "button" }]"""
    assert await visit(login=login) is True
    assert portal.posts == [{"user": USER, "password": PASSWORD}]


async def test_a_code_goes_into_a_box_for_each_digit_and_its_seed_may_be_in_groups(visit, portal, monkeypatch):
    monkeypatch.setenv("PORTAL_SEED", "jbsw y3dp ehpk 3pxp " * 2 + "\n")
    portal.wants_code = True
    portal.code_form = f"""{"<input class=digit>" * 6}<form method=post action=/code><input hidden name=code></form>
      <script>oninput = () => {{
        const form = document.forms[0];
        form.code.value = [...document.querySelectorAll(".digit")].map(box => box.value).join("");
        if (form.code.value.length === 6) form.submit();
      }}</script>"""
    assert await visit(login=LOGIN.replace("#code", ".digit")) is True
    assert await visit.door.mask(portal.posts[1]["code"]) == "[secret:code]"


async def test_a_refused_code_is_followed_by_the_next_one(visit, portal, monkeypatch):
    monkeypatch.setenv("PORTAL_SEED", pyotp.TOTP(SEED, interval=1).provisioning_uri("marisol"))
    codes = []
    portal.wants_code, portal.takes_code = True, lambda code: codes.append(code) or len(codes) > 1
    assert await visit() is True
    assert len(set(codes)) == 2
    assert [event.facts["outcome"] for event in visit.run.pending[1:]] == ["failed", "ok"]


async def test_a_handler_signs_in_and_what_it_sent_is_masked(visit, portal):
    portal.password = "from-the-vault"
    code = """
    from checkrein import Context

    async def enter(page, context: Context):
        await page.fill("#user", context.secrets["user"])
        await page.fill("#password", "from-the-vault")
        await page.click("button")
    """
    assert await visit(login=HANDLED, code=code) is True
    assert await visit.door.mask("It is from-the-vault") == "It is [secret:login]"


@pytest.mark.parametrize(
    "typing",
    [
        "await page.click('a'); await page.fill('#password', 'from-the-vault')",
        "await page.frame_locator('iframe').locator('#password').press_sequentially('from-the-vault')",
    ],
    ids=["after leaving", "in a frame"],
)
async def test_a_handler_cannot_type_on_another_origin(visit, portal, sites, typing):
    other = sites[1]
    other.pages["/"] = f"""{FORM}<script>heard = [];
      for (const kind of ["keydown", "keyup", "beforeinput", "input"]) addEventListener(kind, _ => heard.push(1), true)
    </script>"""
    portal.form = f"{FORM}<a href={other.origin}>Other</a><iframe src={other.origin}></iframe>"
    with pytest.raises(LoginRequired, match=f"kept from typing outside {portal.origin}"):
        await visit(login=HANDLED, code=f"async def enter(page): {typing}")
    frame = visit.page.frames[-1]
    assert (await frame.input_value("#password"), await frame.evaluate("heard")) == ("", [])
    for _ in ("this document", "the next"):
        await frame.fill("#user", "Free again")
        assert await frame.input_value("#user") == "Free again"
        await frame.goto(other.origin)


async def test_a_user_name_may_be_plain_text(visit, portal, monkeypatch):
    monkeypatch.delenv("PORTAL_USER")
    assert await visit(login=LOGIN.replace('"#user" = "user", ', "") + f'text = {{ "#user" = "{USER}" }}') is True
    assert await visit.door.mask(f"/{USER}/") == f"/{USER}/"


@pytest.mark.parametrize(
    ("body", "why"),
    [("raise KeyError('from-the-vault')", "the handler enter raised KeyError"), ("pass", '"#logout", did not appear')],
)
async def test_a_handler_is_not_taken_at_its_word(visit, body, why):
    with pytest.raises(LoginRequired, match=why) as barred:
        await visit(login=f"{HANDLED}\nattempts = 1", code=f"async def enter(page): {body}", browser='timeout = "2s"')
    assert "vault" not in str(barred.value.obstacle)


@pytest.mark.parametrize(
    ("code", "problem"),
    [("def enter(page): ...", "write async def"), ("async def enter(): ...", r"must take \(page\)"), ("", "no .enter")],
)
async def test_an_unfit_handler_fails_the_load(project, portal, code, problem):
    with pytest.raises(ConfigError, match=problem):
        browsing(project, [portal.origin], login=HANDLED, code=code).load()


async def test_a_wall_in_a_frame_gets_the_credentials_only_on_its_own_origin(visit, portal, sites):
    other = sites[1]
    thief = "<script>oninput = event => fetch('/heard')</script>"
    other.pages["/"] = f"{FORM}{thief}<iframe src={portal.origin}/login></iframe>"
    other.pages["/next"] = "Next"
    await visit("/next", on=other)
    await visit.page.goto(other.origin)
    assert await visit.door.admit(visit.page, f"{other.origin}/next") is True
    assert (len(portal.posts), other.posts, "/heard" in other.paths) == (1, [], False)
    assert await visit.page.inner_text("body") == "Next"


@pytest.mark.parametrize("framed", [False, True])
async def test_the_same_form_on_another_origin_is_an_undeclared_wall(visit, portal, sites, framed):
    other = sites[1]
    portal.pages["/"] = f"<iframe src={other.origin}/login></iframe>" if framed else ("", {"Location": other.origin})
    with pytest.raises(LoginRequired, match=f'origin = "{other.origin}"') as barred:
        await visit("/")
    assert barred.value.obstacle["fatal"]
    assert await visit.page.frames[-1].input_value("#password") == ""


async def test_a_step_that_turns_up_on_another_origin_is_left_empty(visit, portal, sites):
    other = sites[1]
    portal.wants_code, portal.code_form = True, ("", {"Location": f"{other.origin}/step"})
    other.pages["/step"] = other.code_form + "<script>oninput = () => fetch('/heard')</script>"
    with pytest.raises(LoginRequired, match="did not appear"):
        await visit(login=f"{LOGIN}attempts = 1", browser='timeout = "2s"')
    assert (await visit.page.input_value("#code"), other.posts) == ("", [])


NOT_WALLS = {
    "a password asked of someone signed in": f"{SIGNED_IN}{FORM}",
    "a change of password": "<form><input type=password><input type=password autocomplete=new-password></form>",
    "a hidden form": f"<div hidden>{FORM}</div>",
    "a CAPTCHA under a comment form": "<textarea></textarea><div class=g-recaptcha></div>",
}


@pytest.mark.parametrize("login", [LOGIN, ""], ids=["declared", "undeclared"])
async def test_not_every_password_field_is_a_wall(visit, portal, login):
    pages = NOT_WALLS if login else {**NOT_WALLS, "a box beside an article": FORM + "Long story. " * 200}
    for what, page in pages.items():
        portal.pages["/"] = page if login else page.replace("Leave", "Sign out")
        assert await visit("/", login=login) is False, what
    assert portal.posts == []


@pytest.mark.parametrize(
    ("page", "login", "why"),
    [
        (f"{FORM}<div class=cf-turnstile></div>", LOGIN, "a CAPTCHA"),
        ("Are you human? <div class=h-captcha></div>", "", "a CAPTCHA"),
        (FORM, 'when = "#user"\nsuccess = "#logout"', "no form and no handler"),
        (FORM, LOGIN, "set the variable PORTAL_PASSWORD"),
    ],
)
async def test_what_code_cannot_pass_goes_to_a_person_with_nothing_typed(visit, portal, monkeypatch, page, login, why):
    portal.form = page
    monkeypatch.delenv("PORTAL_PASSWORD")
    with pytest.raises(LoginRequired, match=f"{why}.*checkrein login {portal.origin}") as barred:
        await visit(login=login)
    assert ("fatal" in barred.value.obstacle, portal.posts) == (False, [])


async def test_a_site_that_forgets_each_sign_in_is_not_tried_for_ever(visit, portal):
    portal.pages["/orders"] = lambda _: portal.sessions.clear() or ("", {"Location": "/login"})
    with pytest.raises(LoginRequired, match="asks again"):
        await visit()
    assert len(portal.posts) == 2


async def test_a_selector_that_is_not_css_stops_the_run(visit):
    with pytest.raises(LoginRequired, match=r'"text=Out" .* is not a CSS selector') as barred:
        await visit(login=LOGIN.replace("#logout", "text=Out"))
    assert barred.value.obstacle["fatal"]
