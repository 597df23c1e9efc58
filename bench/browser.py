"""The browser: a snapshot's size, an action's time beside bare Playwright, and the text sent in a long run."""

import asyncio
import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measure import report

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.big_page import big_page
from support.browsing import Site, Surfer, browse, click, controls, go_to, rule
from support.chromium import chromium
from support.django_site import PASSWORD, USER, DjangoSite, title
from support.projects import ANA, Project

ROUNDS, STEPS = 11, 50
WHOLE = "page_chars = 10_000_000\n"
ROOMY = "context_tokens = 10_000_000"
LOGIN = """
[[browser.logins]]
origin = "{}"
when = "#login-form"
fill = {{ "#id_username" = "admin_user", "#id_password" = "admin_password" }}
success = "#logout-form"

[secrets]
admin_user = {{ env = "BENCH_USER" }}
admin_password = {{ env = "BENCH_PASSWORD" }}
"""
CONTROLS = "a[href], button, input, select, textarea, summary"


async def run(folder, site, model, **more):
    folder.mkdir()
    harness = browse(Project(folder), site, model, settings=ROOMY, **more)
    result = await harness.run("web", "Use the site.", actor=ANA)
    await harness.close()
    assert result.status == "done", result.reason


async def sizes(what, folder, site, url, page, login):
    model = Surfer(go_to(url))
    await run(folder, site, model, browser=WHOLE, more=login)
    html = await (await page.goto(url)).text()
    ours, theirs = model.results[0], await page.aria_snapshot(mode="ai")
    there = await page.locator(CONTROLS).filter(visible=True).count()
    report(f"{what}, snapshot to HTML", len(ours) / len(html), 0.2, f"{len(ours):,} and {len(html):,} characters")
    report(f"{what}, snapshot to Playwright's", len(ours) / len(theirs), 1, f"{len(theirs):,} characters")
    report(f"{what}, controls out of reach", there - len(controls(ours)), 0, f"{there} are visible")


async def speed(what, folder, site, url, page, login, clicks):
    """A whole step of a run, with its ruling and its commits. The peer takes its turn while the model is asked.

    A click is the role and name of its control, and some text at or before it.
    """
    ours, theirs, began = [], [], 0.0
    surfer = Surfer(go_to(url), *(_after(*one) for one in clicks))
    await page.goto(url)
    seen = await page.aria_snapshot(mode="ai")

    async def model(prompt):
        nonlocal began, seen
        if len(surfer.prompts) > 1:
            ours.append(time.perf_counter() - began)
            role, name, text = clicks[len(theirs)]
            start = seen.rfind("\n", 0, seen.index(text))
            ref = re.compile(rf'{role} "{name}.*?\[ref=(\w+)').search(seen, start)[1]
            began = time.perf_counter()
            await page.locator(f"aria-ref={ref}").click()
            await page.wait_for_load_state()
            seen = await page.aria_snapshot(mode="ai")
            theirs.append(time.perf_counter() - began)
        line = surfer(prompt)
        began = time.perf_counter()
        return line

    await run(folder, site, model, browser=WHOLE, more=login)
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    detail = f"{statistics.mean(ours) * 1000:.0f} and {statistics.mean(theirs) * 1000:.0f} ms"
    report(f"{what}, action and snapshot to Playwright's", ratio, 1.5, detail)


def _after(role, name, text):
    return lambda page: click(name or None, role)(page[page.rfind("\n", 0, page.index(text)) :])


async def flatness(folder, site, login):
    model = Surfer(go_to(site.books + "?p=2"), *(click("Books", "link") if n % 2 else _book(n) for n in range(STEPS)))
    await run(folder, site, model, more=login)
    sent = [sum(len(message.text) for message in prompt.messages) for prompt in model.prompts]
    early, late = max(sent[1:21]), max(sent[-20:])
    report(f"text sent late in {STEPS} steps to early", late / early, 1.1, f"at most {late:,} and {early:,} characters")


async def request_rule(folder, site, login):
    """Two runs take the same steps in turns, one with a rule that lets them pass. Each round saves a record."""
    passing, turn = rule('request.method != "GET" && request.url.contains("/delete/")'), asyncio.Lock()

    async def steps(name, more):
        rounds = ([click(role="checkbox", row=title(n)), click(title(n)), click("Save")] for n in range(1, 2 * ROUNDS))
        surfer, times, began = Surfer(go_to(site.books), *(one for steps in rounds for one in steps)), [], 0.0

        async def model(prompt):
            nonlocal began
            if surfer.prompts:
                times.append(time.perf_counter() - began)
                turn.release()
            if surfer.steps:
                await turn.acquire()
            line, began = surfer(prompt), time.perf_counter()
            return line

        await run(folder / name, site, model, browser=WHOLE, more=login + more)
        return times[1:]

    ruled, plain = await asyncio.gather(steps("ruled", passing), steps("plain", ""))
    for n, kind in enumerate(["a checkbox", "a link", "a form"]):
        ratio = statistics.median(a / b for a, b in zip(ruled[n::3], plain[n::3], strict=True))
        detail = f"{statistics.median(ruled[n::3]) * 1000:.0f} and {statistics.median(plain[n::3]) * 1000:.0f} ms"
        report(f"{kind}, with a request rule to without", ratio, 1.2, detail)


async def definitions(folder, site):
    """With every tool, as Chat Completions takes them."""
    folder.mkdir()
    harness = browse(Project(folder), site, model := Surfer(), settings="vision = true", browser='folder = "files"')
    await harness.run("web", "Do nothing.", actor=ANA)
    await harness.close()
    functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in model.prompts[0].tools]
    sent = json.dumps([{"type": "function", "function": one} for one in functions], separators=(",", ":"))
    report("tool definitions, KB", len(sent) / 1000, 6, f"{len(functions)} tools")


def _book(number):
    def pick(text):
        books = [name for _, role, name in controls(text) if role == "link" and name.startswith("The ")]
        return click(books[number // 2], "link")(text)

    return pick


async def measure(folder):
    os.environ.update(BENCH_USER=USER, BENCH_PASSWORD=PASSWORD)
    markup, names = big_page()
    with DjangoSite(folder / "django") as admin, Site({"/": markup}) as shop:
        async with chromium() as browser:
            page, login = await browser.new_page(viewport={"width": 1280, "height": 800}), LOGIN.format(admin.origin)
            await page.goto(admin.books)
            await page.fill("#id_username", USER)
            await page.fill("#id_password", PASSWORD)
            await page.click("input[type=submit]")
            await sizes("Django list", folder / "1", admin, admin.books, page, login)
            await sizes("big page", folder / "2", shop, shop.url(), page, "")
            books = [title(n) for n in range(1, ROUNDS + 1)]
            links = [("link", name, f'link "{name}"') for book in books for name in (book, "Books")]
            await speed("Django links", folder / "3", admin, admin.books, page, login, links)
            ticks = [("checkbox", "", book) for book in books]
            await speed("Django checkboxes", folder / "4", admin, admin.books, page, login, ticks)
            buttons = [("button", "Add to basket", name) for name in names[: 3 * ROUNDS : 3]]
            await speed("big page", folder / "5", shop, shop.url(), page, "", buttons)
        await flatness(folder / "6", admin, login)
        await request_rule(folder, admin, login)
        await definitions(folder / "7", admin)


def main():
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder)))
