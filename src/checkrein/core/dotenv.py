"""Checkrein loads no `.env` file. This says so when a variable that it lacks is in one."""

import re
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 2**20


def dotenv_advice(variable: str, root: Path) -> str | None:
    """What to do if the `.env` in the project's folder or the working directory names this unset variable."""
    assignment = re.compile(rf"^[ \t]*(?:export[ \t]+)?{re.escape(variable)}[ \t]*=", re.MULTILINE)
    for file in (Path(".env"), root / ".env"):
        with suppress(OSError):
            # A secret manager may serve it as a pipe, which would block.
            small = file.is_file() and file.stat().st_size <= _MOST_BYTES
            if small and assignment.search(file.read_text("utf-8-sig", "replace")):
                load = "set -a; . ./.env; set +a" if file == Path(".env") else f"set -a; . '{file}'; set +a"
                return f"{variable} is only in {file}, which Checkrein does not load; first run: {load}"
    return None
