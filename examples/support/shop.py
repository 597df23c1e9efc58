"""A small shop in SQLite: the agent's tools, the sentences that a customer confirms, and a gate on the books.

The policy is in checkrein.toml. A change here only makes sure that the order is still as the rules saw it.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from checkrein import Conflict, Context, tool

DATABASE, FIRST_DATA = Path(__file__).with_name("shop.db"), Path(__file__).with_name("shop.sql")


class Customer(BaseModel):
    """Who the conversation is with."""

    customer: str
    orders: list[int]


class Item(BaseModel):
    """One variant of a product."""

    item: str
    product: str
    stock: int


class Order(BaseModel):
    """An order of one item."""

    order: int
    customer: str
    item: str
    product: str
    total: float
    paid_with: str
    status: Literal["pending", "shipped", "delivered", "cancelled", "returned", "exchanged"]


class Claim(BaseModel):
    """What the agent says that it did."""

    model_config = ConfigDict(extra="forbid")
    refunded: float = Field(ge=0, le=1_000_000, description="The total that you refunded.")
    message: str = Field(max_length=300, description="For the customer.")


@contextmanager
def books(context: Context) -> Iterator[sqlite3.Connection]:
    """One transaction, which takes the write lock at once. An eval passes a file of its own as `deps`."""
    with closing(sqlite3.connect(context.deps or DATABASE, timeout=30)) as database, database:
        database.row_factory = sqlite3.Row
        if not database.execute("pragma user_version").fetchone()[0]:
            database.executescript(FIRST_DATA.read_text())
        database.execute("begin immediate")
        yield database


def _one(context: Context, missing: str, sql: str, *values: object) -> dict[str, Any]:
    with books(context) as database:
        if (row := database.execute(sql, values).fetchone()) is None:
            raise LookupError(missing)
        return dict(row)


@tool(read_only=True)
def authenticate(email: str, postcode: str, context: Context) -> Customer:
    """Find the customer who has this email address and postcode, and list their orders."""
    given = email.strip().lower(), postcode.replace(" ", "").upper()
    sql = "select id from customers where email = ? and postcode = ?"
    found = _one(context, "no customer has both", sql, *given)
    with books(context) as database:
        orders = database.execute("select id from orders where customer = ?", (found["id"],)).fetchall()
    return Customer(customer=found["id"], orders=[order["id"] for order in orders])


@tool(read_only=True)
def get_order(order: int, context: Context) -> Order:
    """Find an order: its item, its total, how it was paid and where it stands."""
    sql = """select orders.id as "order", customer, item, product, cents / 100.0 as total, paid_with, status
        from orders join items on items.id = item where orders.id = ?"""
    return Order(**_one(context, f"there is no order {order}", sql, order))


def get_item(item: str, context: Context) -> Item:
    sql = "select id as item, product, stock from items where id = ?"
    return Item(**_one(context, f"there is no item {item}", sql, item))


@tool(read_only=True)
def list_items(product: str, context: Context) -> list[Item]:
    """List the variants of a product, and how many of each are in stock."""
    with books(context) as database:
        rows = database.execute("select id as item, product, stock from items where product = ?", (product,))
        return [Item(**row) for row in rows]


def _move(database: sqlite3.Connection, order: int, old: str, new: str) -> None:
    """The rules have just seen the old status. It can still change before this runs, and then nothing is done."""
    if not database.execute("update orders set status = ? where id = ? and status = ?", (new, order, old)).rowcount:
        raise Conflict(f"order {order} is no longer {old}")


def _refund(order: int, old: str, new: str, to: str, context: Context) -> dict[str, Any]:
    with books(context) as database:
        _move(database, order, old, new)
        sql = "insert into refunds select id, ?, ?, cents from orders where id = ? returning cents"
        [(cents,)] = database.execute(sql, (context.run, to, order)).fetchall()
    return {"refunded": cents / 100, "was": old, "now": new}


def take_back(order: int, result: dict[str, Any], context: Context) -> None:
    with books(context) as database:
        _move(database, order, result["now"], result["was"])
        database.execute("delete from refunds where order_id = ?", (order,))


@tool(undo=take_back)
def cancel(order: int, context: Context) -> dict[str, Any]:
    """Cancel an order, and refund it."""
    return _refund(order, "pending", "cancelled", get_order(order, context).paid_with, context)


@tool(undo=take_back)
def send_back(order: int, refund_to: str, context: Context) -> dict[str, Any]:
    """Have an order returned, and refund it to a payment method."""
    return _refund(order, "delivered", "returned", refund_to, context)


def exchange(order: int, item: str, context: Context) -> str:
    """Exchange an order for another item."""
    with books(context) as database:
        _move(database, order, "delivered", "exchanged")
        if not database.execute("update items set stock = stock - 1 where id = ? and stock > 0", (item,)).rowcount:
            raise Conflict(f"{item} has just sold out")
        database.execute("update orders set item = ? where id = ?", (item, order))
    return f"{item} is on its way."


def _name(context: Context, table: Literal["items", "payment_methods"], id: str) -> str:
    return str(_one(context, f"there is no {id}", f"select name from {table} where id = ?", id)["name"])


def describe_cancellation(order: int, context: Context) -> str:
    found = get_order(order, context)
    to = _name(context, "payment_methods", found.paid_with)
    return f"Cancel the {_name(context, 'items', found.item)}, and refund {found.total:.2f} to {to}"


def describe_return(order: int, refund_to: str, context: Context) -> str:
    found = get_order(order, context)
    to = _name(context, "payment_methods", refund_to)
    return f"Return the {_name(context, 'items', found.item)}, and refund {found.total:.2f} to {to}"


def describe_exchange(order: int, item: str, context: Context) -> str:
    old = get_order(order, context).item
    return f"Exchange the {_name(context, 'items', old)} for the {_name(context, 'items', item)}"


def refunds_recorded(evidence: Any, context: Context) -> list[str]:
    if evidence.answer is None:
        return ["there is no claim to check; this gate judges an agent's run"]
    with books(context) as database:
        [cents] = database.execute("select total(cents) from refunds where run = ?", (context.run,)).fetchone()
    if (claimed := evidence.answer["refunded"]) != cents / 100:
        return [f"the answer says that {claimed:g} was refunded, and the shop's books show {cents / 100:g}"]
    return []
