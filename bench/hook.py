"""The time of a warm hook with every pack on, beside a bare start of Python: early, late, and with a snapshot."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from measure import report, side_by_side

CHECKREIN = str(Path(sys.executable).with_name("checkrein"))
LATE = 2000
FOLDERS, FILES_IN_EACH = 500, 20


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        calls = count(1)

        def run(*words: str, given: bytes = b"") -> bytes:
            return subprocess.run(words, input=given, cwd=folder, check=True, capture_output=True).stdout

        def hook(line: str) -> bytes:
            event = {"session_id": "bench", "cwd": folder, "hook_event_name": "PreToolUse", "tool_name": "Bash"}
            return run(
                CHECKREIN, "hook", "claude", given=json.dumps(event | {"tool_input": {"command": line}}).encode()
            )

        def passes(line: str) -> None:
            if said := hook(line):
                raise SystemExit(f"the hook objected: {said.decode()}")

        def reads() -> int:
            passes(f"git status && grep -n test_{(number := next(calls))} src/0/0.py | tail -5")
            return number

        def may_write() -> None:
            Path(folder, "src/7/7.py").write_text(f"changed = {(number := next(calls))}\n")
            passes(f"git status && pytest -q tests/test_{number}.py | tail -5")

        def compare(when: str, ours: Callable[[], object], at_most: float) -> None:
            both = {"ours": ours, "bare": lambda: run(sys.executable, "-c", "pass")}
            cost = side_by_side(both, calls=3, rounds=31, clock=time.perf_counter)
            detail = f"{cost['ours'] * 1e3:.1f} ms against {cost['bare'] * 1e3:.1f} ms"
            report(
                f"time of a warm hook {when}, to a bare Python start's", cost["ours"] / cost["bare"], at_most, detail
            )

        for package in range(FOLDERS):
            Path(folder, f"src/{package}").mkdir(parents=True)
            for module in range(FILES_IN_EACH):
                Path(folder, f"src/{package}/{module}.py").write_text(f"value = {package}, {module}\n" * 50)
        run("git", "init", "-q")
        run("git", "add", "-A")
        run(CHECKREIN, "init", "guard")
        try:
            if not hook("git push --force origin main"):
                raise SystemExit("the starter policy is not in force")
            compare("early in a session", reads, 2)
            compare(f"with a snapshot of {FOLDERS * FILES_IN_EACH:,} files, one of them changed", may_write, 6)
            if len(list(Path(folder, ".checkrein/snapshots/project/refs").iterdir())) < 90:
                raise SystemExit("snapshots were not taken")
            while reads() < LATE:
                pass
            compare(f"after {LATE:,} calls", reads, 2)
        finally:
            run(CHECKREIN, "hook", "--stop")


if __name__ == "__main__":
    main()
