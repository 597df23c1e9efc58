"""How a rule's cost grows: with the list that it maps or filters, and with the calls of tools that it is not about."""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from measure import report, side_by_side

from checkrein import Actor, Config, Harness, tool
from checkrein.config import Rule
from checkrein.policy import Policy, Target

FEW, MANY = 990, 9900
EARLY, LATE, AROUND = 100, 1000, 40
LOOPS = {"map": "sum(items.map(p, p.minutes)) < 0", "filter": "size(items.filter(p, p.minutes > 0)) < 1"}
OVER_CALLS = 'sum(run.calls.filter(c, c.tool == "refund" && c.status == "done").map(c, c.args.amount)) > 100'


def ruling(macro: str, size: int) -> partial:
    target = Target(("plan",), {"items": {}}, "auto_approve")
    policy = Policy([Rule(id="r", on=["plan"], when=LOOPS[macro], then="reject")], [], [target])
    return partial(policy.rule, target, {"items": [{"minutes": 15} for _ in range(size)]})


def kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def added_megabytes(macro: str, size: int) -> float:
    """In a process of its own, since memory that was freed would be used again."""
    return float(subprocess.check_output([sys.executable, __file__, macro, str(size)]))


def steps(folder: Path, *, in_children: bool) -> tuple[float, float]:
    """The CPU of an agent's step at two points of one run. Every step is ruled on, and three are refunds.

    `in_children` has each step around those points hand its call to a child run, which is under the same rule.
    """
    times: list[float] = []

    @tool(floor="auto_approve")
    async def lookup(order: int) -> str:
        times.append(time.process_time())
        return "found"

    @tool(floor="auto_approve")
    async def refund(amount: int) -> str:
        return "paid"

    def step(order: int) -> tuple[str, dict]:
        handed_on = in_children and min(abs(order - EARLY), abs(order - LATE)) <= AROUND
        return ("ask_child", {"goal": f"Find order {order}."}) if handed_on else ("lookup", {"order": order})

    made = [("refund", {"amount": 5})] * 3 + [step(n) for n in range(LATE + AROUND + 1)]
    lines = [*({"calls": [{"tool": name, "args": args}]} for name, args in made), {"text": "done"}]
    lines += [{"for": "child", "calls": [{"tool": "lookup", "args": {"order": 0}}]}, {"for": "child", "text": "done"}]
    (folder / "script.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    child = {"model": "main", "instructions": "Go.", "tools": [lookup]}
    agent = child | {"tools": [lookup, refund, "agent:child"], "limits": {"steps": 2 * len(lines)}}
    rule = {"id": "total", "on": "bench", "when": OVER_CALLS, "then": "reject"}
    config = Config(
        root=folder,
        models={"main": {"use": "scripted:script.jsonl"}},
        agents={"bench": agent, "child": child},
        rules=[rule],
    )
    asyncio.run(Harness(config).run("bench", "Go.", actor=Actor("ana")))
    early, late = (
        statistics.median(times[n + 1] - times[n] for n in range(at - AROUND, at + AROUND)) for at in (EARLY, LATE)
    )
    return early, late


def main() -> None:
    for macro in LOOPS:
        if ruling(macro, MANY)().fired:
            raise SystemExit(f"the rule with {macro} could not be evaluated")
        cost = side_by_side({"few": ruling(macro, FEW), "many": ruling(macro, MANY)})
        detail = f"{cost['many'] * 1e3:.0f} ms against {cost['few'] * 1e3:.1f} ms"
        report(f"CPU of {macro} over {MANY:,} items, to {FEW}", cost["many"] / cost["few"], 15, detail)
        few, many = added_megabytes(macro, FEW), added_megabytes(macro, MANY)
        report(
            f"Memory of {macro} over {MANY:,} items, to {FEW}", many / few, 15, f"{many:.0f} MB against {few:.1f} MB"
        )
    for what, in_children in (("step", False), ("a child run at step", True)):
        with tempfile.TemporaryDirectory() as name:
            rounds = [steps(Path(tempfile.mkdtemp(dir=name)), in_children=in_children) for _ in range(5)]
        early, late = map(statistics.median, zip(*rounds, strict=True))
        detail = f"{late * 1e3:.2f} ms against {early * 1e3:.2f} ms"
        report(f"CPU of {what} {LATE:,} under a rule over run.calls, to step {EARLY}", late / early, 1.3, detail)


if __name__ == "__main__":
    ruling(sys.argv[1], 1)()
    work, before = ruling(sys.argv[1], int(sys.argv[2])), kilobytes("VmRSS")
    work()
    print((kilobytes("VmHWM") - before) / 1000)
