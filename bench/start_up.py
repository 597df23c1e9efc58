"""The CPU time of commands that only read, beside release 0.1 and beside what its libraries alone take to import."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from contract_gate import children_time, write_blog
from measure import report, side_by_side

ROOT, RELEASE = Path(__file__).parents[1], "01aacfc"
LIBRARIES = """
import asyncio, sqlite3, tomllib, cryptography.hazmat.primitives.serialization, pydantic, typer
class Settings(pydantic.BaseModel):
    name: str
"""


def python(source: Path, cwd: Path, *words: str) -> None:
    env = os.environ | {"PYTHONPATH": str(source)}
    subprocess.run([sys.executable, *words], cwd=cwd, env=env, check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as release:
            release.extractall(folder, filter="data")
        now = partial(python, ROOT / "src", write_blog(Path(folder, "now"), 100))
        then = partial(python, Path(folder, "src"), write_blog(Path(folder, "then"), 100))
        for command in ("check", "runs"):
            runs = {
                "now": partial(now, "-m", "checkrein", command),
                "0.1": partial(then, "-m", "checkrein", command),
                "libraries": partial(now, "-c", LIBRARIES),
            }
            times = side_by_side(runs, clock=children_time)
            detail = ", ".join(f"{name} {time:.3f} s" for name, time in times.items())
            report(f"checkrein {command} over release 0.1's", times["now"] / times["0.1"], 0.5, detail)
