"""Reads the text of a final answer out of an action while the model is still writing it."""

import json
import re
from collections.abc import Callable

_OPENING = re.compile(r'\s*\{\s*"answer"\s*:\s*"')
_LONGEST_OPENING = 64
# Half of a surrogate pair waits for its other half, as an escape does for its last letter.
_WHOLE_LETTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|\\u(?![dD][89abAB])[0-9a-fA-F]{4})*+'
)


class AnswerText:
    """A reader of the pieces of `{"answer": "..."}` that passes on the text inside. A call gives no text."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text, self._unread = on_text, ""
        self._inside = self._over = False

    def __call__(self, piece: str) -> None:
        if self._over:
            return
        self._unread += piece
        if not self._inside:
            if (opening := _OPENING.match(self._unread)) is None:
                self._over = len(self._unread) > _LONGEST_OPENING
                return
            self._inside, self._unread = True, self._unread[opening.end() :]
        letters = _WHOLE_LETTERS.match(self._unread)
        assert letters is not None
        self._unread = self._unread[letters.end() :]
        self._over = self._unread.startswith('"')
        self._on_text(json.loads(f'"{letters[0]}"', strict=False))
