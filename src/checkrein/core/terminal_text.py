"""Makes a program's output plain, and shortens it around the middle."""

import re

_STYLING = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\([AB0]")


def plain(text: str) -> str:
    """Without colour codes and links, and with plain line ends."""
    return _STYLING.sub("", text).replace("\r\n", "\n")


def start_and_end(text: str, most: int) -> str:
    """Scrub the text first, since half a secret would get past the scrub."""
    if (left_out := len(text) - most) <= 0:
        return text
    return f"{text[: most // 2]}\n[{left_out:,} characters are left out.]\n{text[most // 2 + left_out :]}"
