"""What a shell line would run and write, as far as that shows without running it."""

from functools import lru_cache

from checkrein.shell.limits import LONGEST, TooMuch
from checkrein.shell.line import Command, Line, Write

__all__ = ["Command", "Line", "Write", "read_line"]


@lru_cache(maxsize=64)
def read_line(text: str) -> Line:
    """It never raises: what cannot be read is a `doubt`. The result is shared, so do not change it."""
    from checkrein.shell.parser import LineParser

    if len(text) > LONGEST:
        return Line(doubt=f"it is longer than {LONGEST:,} characters")
    reader = LineParser()
    try:
        reader.read(text)
    except TooMuch as limit:
        reader.line.doubt = str(limit)
    except RecursionError:
        reader.doubt("it is nested too deeply")
    return reader.line
