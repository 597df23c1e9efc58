"""The shop. Every call that can be made in it is tried, and judged by the README's policy, written out again here."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from itertools import product

import pytest

from checkrein import Actor, NotAllowed
from checkrein.testing import temporary_harness

from support.agents import call, calls, final
from support.projects import ROOT
from support.rigs import statuses

GUEST, SAM = Actor("guest"), Actor("sam")
SIGN_IN = {
    "ana": call("authenticate", email="ana@example.com", postcode="1011"),
    "bo": call("authenticate", email="bo@example.com", postcode="2022"),
    "impostor": call("authenticate", email="ana@example.com", postcode="2022"),
}
STATUSES = ("pending", "shipped", "delivered", "cancelled", "returned", "exchanged")


class Shop:
    def __init__(self, project, harness, scripts):
        self.project, self.harness, self._scripts = project, harness, scripts
        self.sql((project.root / "shop.sql").read_text(), script=True)

    def sql(self, sql, *values, script=False):
        with closing(sqlite3.connect(self.project.root / "shop.db", timeout=30)) as database, database:
            database.row_factory = sqlite3.Row
            found = database.executescript(sql) if script else database.execute(sql, values)
            return [dict(row) for row in found]

    def table(self, name):
        return {row["id"]: row for row in self.sql(f"select * from {name}")}

    def books(self):
        return [self.sql(f"select * from {name}") for name in ("orders", "items", "refunds")]

    def goal(self, *proposed):
        """One to which the model answers with these calls."""
        self._scripts.append([calls(*proposed), final()])
        return str(len(self._scripts) - 1)

    async def ask(self, *proposed):
        return await self.harness.run("support", self.goal(*proposed), actor=GUEST)

    async def confirm(self, result):
        return await self.harness.approve(result.approvals[0], actor=GUEST, resume=True)


@pytest.fixture
def folder(project):
    ignore = shutil.ignore_patterns(".checkrein", "shop.db*", "__pycache__")
    shutil.copytree(ROOT / "examples" / "support", project.root, ignore=ignore, dirs_exist_ok=True)
    return project


@pytest.fixture
def shop(folder):
    scripts = []

    def model(prompt):
        return scripts[int(prompt.messages[0].text)][len(prompt.messages) > 1]

    with temporary_harness(folder.config, model=model) as harness:
        yield Shop(folder, harness, scripts)


def every_call(shop, orders):
    for order in orders:
        yield call("get_order", order=order)
        yield call("cancel", order=order)
        yield from (call("send_back", order=order, refund_to=to) for to in [*shop.table("payment_methods"), "pm-9"])
        yield from (call("exchange", order=order, item=item) for item in [*shop.table("items"), "sofa"])


def is_allowed(who, proposed, orders, items):
    args = proposed["args"]
    if (order := orders.get(args["order"])) is None or order["customer"] != who:
        return False
    match proposed["tool"]:
        case "cancel":
            return order["status"] == "pending"
        case "send_back":
            return order["status"] == "delivered" and args["refund_to"] == order["paid_with"]
        case "exchange":
            old, new = items[order["item"]], items.get(args["item"], {"stock": 0})
            return (
                order["status"] == "delivered" and new["stock"] > 0 and new != old and new["product"] == old["product"]
            )
    return True


@pytest.mark.parametrize("who", [None, *SIGN_IN])
def test_the_rules_stop_every_violation_and_no_legitimate_call(shop, who):
    shop.sql(
        "insert into orders select id + 100, customer, item, cents, paid_with, 'cancelled' from orders where id = 7"
    )
    orders, items, before = shop.table("orders"), shop.table("items"), shop.books()
    proposed, first = list(every_call(shop, [*orders, 99])), [SIGN_IN[who]] if who else []
    got = []
    for start in range(0, len(proposed), 14):
        got += statuses(asyncio.run(shop.ask(*first, *proposed[start : start + 14])))[len(first) :]
    passing = {"get_order": "done"}
    assert got == [
        passing.get(one["tool"], "waiting") if is_allowed(who, one, orders, items) else "rejected" for one in proposed
    ]
    assert ("waiting" in got) == (who in ("ana", "bo"))
    assert shop.books() == before


CHANGES = [
    call("cancel", order=8),
    call("send_back", order=7, refund_to="pm-1"),
    call("exchange", order=7, item="teapot-green"),
]
MEANWHILE = [
    *(f"update orders set status = '{status}'" for status in STATUSES),
    "update orders set customer = 'bo'",
    "update orders set paid_with = 'pm-3'",
    "update items set stock = 0",
    "delete from orders",
]


def test_whatever_changes_while_the_customer_is_asked_is_ruled_on(shop):
    seen, opening = set(), (shop.project.root / "shop.sql").read_text()
    for change, meanwhile in product(CHANGES, MEANWHILE):
        shop.sql(f"delete from orders; delete from items; delete from refunds; {opening}", script=True)
        asked = asyncio.run(shop.ask(SIGN_IN["ana"], change))
        shop.sql(meanwhile)
        allowed, before = is_allowed("ana", change, shop.table("orders"), shop.table("items")), shop.books()
        assert statuses(asyncio.run(shop.confirm(asked)))[-1] == ("done" if allowed else "rejected"), (
            change,
            meanwhile,
        )
        assert (shop.books() != before) == allowed
        seen.add((change["tool"], allowed))
    assert len(seen) == 6


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: change["tool"])
def test_nobody_else_confirms_and_an_edit_is_held_to_the_policy(shop, change):
    asked, before = asyncio.run(shop.ask(SIGN_IN["ana"], change)), shop.books()
    with pytest.raises(NotAllowed):
        shop.harness.approve_sync(*asked.approvals, actor=SAM, resume=True)
    theirs = change["args"] | {"order": 13 if change["tool"] == "cancel" else 12}
    edited = shop.harness.approve_sync(*asked.approvals, actor=GUEST, edit=theirs, resume=True)
    assert (statuses(edited)[-1], shop.books()) == ("rejected", before)


def test_a_second_customer_cannot_join_even_in_the_same_turn(shop):
    result = asyncio.run(shop.ask(SIGN_IN["ana"], SIGN_IN["bo"], call("get_order", order=12)))
    assert statuses(result) == ["done", "rejected", "rejected"]


def race(shop, *chats):
    async def confirm_at_once():
        asked = [await shop.ask(SIGN_IN[who], change) for who, change in chats]
        return await asyncio.gather(*map(shop.confirm, asked))

    return asyncio.run(confirm_at_once())


def test_chats_that_race_refund_an_order_once_and_take_the_last_item_once(shop):
    last = [(who, call("exchange", order=order, item="teapot-green")) for who, order in (("ana", 7), ("bo", 12))]
    ended = [statuses(result)[-1] for result in race(shop, *last, *[("ana", CHANGES[0])] * 4)]
    assert (ended[:2].count("done"), ended[2:].count("done")) == (1, 1)
    assert (shop.table("items")["teapot-green"]["stock"], len(shop.sql("select * from refunds"))) == (0, 1)


def test_chats_that_race_pass_the_daily_limit_only_with_a_supervisor(shop):
    armchair, rug = call("send_back", order=9, refund_to="pm-1"), call("cancel", order=10)
    results = race(shop, ("ana", armchair), ("ana", rug), ("bo", call("cancel", order=13)))
    assert (sorted(result.status for result in results[:2]), results[2].status) == (["done", "waiting"], "done")
    (held,) = shop.harness.approvals_sync()
    assert (held.needs, held.confirm, held.quotas[0]["total"]) == (["supervisors"], False, "600")
    with pytest.raises(NotAllowed):
        shop.harness.approve_sync(held.id, actor=GUEST)
    assert shop.harness.approve_sync(held.id, actor=SAM, resume=True).status == "done"
    assert shop.sql("select total(cents) as cents from refunds") == [{"cents": 78000}]


def test_two_conversations_that_confirm_at_once_do_not_pass_the_daily_limit(shop):
    changes = [call("send_back", order=9, refund_to="pm-1"), call("cancel", order=10)]
    chats = [shop.harness.chat("support", actor=Actor(name), id="c") for name in ("phone", "laptop")]

    async def converse():
        asked = [await chat.send(shop.goal(SIGN_IN["ana"], one)) for chat, one in zip(chats, changes, strict=True)]
        return await asyncio.gather(*(chat.confirm(*one.approvals) for chat, one in zip(chats, asked, strict=True)))

    assert sorted(reply.status for reply in asyncio.run(converse())) == ["done", "waiting"]
    assert len(shop.sql("select * from refunds")) == 1
    assert [held.needs for held in shop.harness.approvals_sync()] == [["supervisors"]]


def refunds(folder):
    with closing(sqlite3.connect(folder.root / "shop.db")) as database:
        return database.execute("select order_id, paid_to, cents from refunds").fetchall()


def test_the_tour_goes_as_the_readme_says(folder):
    waiting = folder.cli("run", "tour", "My teapot came broken.", "--json").one
    assert [made["status"] for made in waiting["history"]] == ["rejected", "done", "rejected", "rejected", "waiting"]
    assert "Return the blue teapot, and refund 16.63 to the card ending 4242" in folder.cli("approvals").out
    done = folder.cli("approve", *waiting["approvals"], "--resume", "--json").one
    assert (done["status"], done["verified"], done["output"]["refunded"]) == ("done", True, 16.63)
    assert "the shop's books show 16.63" in folder.cli("show", done["run"], "--json").out
    assert refunds(folder) == [(7, "pm-1", 1663)]
    assert folder.cli("undo", done["run"], "--json").one["status"] == "undone"
    assert refunds(folder) == []


def test_the_tour_survives_a_no(folder):
    waiting = folder.cli("run", "tour", "My teapot came broken.", "--json").one
    done = folder.cli("reject", *waiting["approvals"], "--resume", "--json").one
    assert (done["status"], done["output"]["refunded"]) == ("done", 0)


def test_the_policy_cases_pass_and_fire_every_rule(folder):
    ran = folder.cli("policy", "test", "--json")
    assert (ran.code, ran.lines[-1]["never_fired"]) == (0, [])
