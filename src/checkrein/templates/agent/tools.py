"""A stand-in for your application. A tool's type hints check its arguments, and its docstring is sent to the model."""

from typing import Literal

from checkrein import tool

STOCK = {"apples": 40, "pears": 12, "plums": 0}


# Without `read_only` or a `floor`, each call of a tool waits for a person.
@tool(read_only=True)
def count_stock(item: Literal["apples", "pears", "plums"]) -> str:
    """Say how many of an item are in stock."""
    return f"{STOCK[item]} {item} are in stock."


def stock_was_counted(evidence):
    if any(call.tool == "count_stock" and call.status == "done" for call in evidence.calls):
        return []
    return ["call the tool count_stock before you answer"]
