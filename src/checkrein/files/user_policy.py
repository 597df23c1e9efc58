"""The policy in the user's home, which guards every repository, and the repositories whose own file is trusted."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from checkrein.files.private import write_private

_PLACE = (".config", "checkrein", "checkrein.toml")


def user_policy() -> Path:
    return Path.home().joinpath(*_PLACE)


def is_user_policy(path: Path) -> bool:
    """By its last names alone, so that a hook which runs with another `HOME` does not take it for a project's."""
    return Path(os.path.abspath(path)).parts[-len(_PLACE) :] == _PLACE


class Trust:
    """Whether one repository's configuration may run its code and gates. It holds for those very bytes."""

    def __init__(self, state: Path, file: Path) -> None:
        self._file = file
        self.record = state / "trusted" / sha256(os.fsencode(file)).hexdigest()

    def holds(self) -> bool:
        with suppress(OSError):
            return self.record.read_bytes() == self._digest()
        return False

    def give(self) -> None:
        for folder in (self.record.parents[1], self.record.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        write_private(self.record, self._digest())

    def withdraw(self) -> None:
        self.record.unlink(missing_ok=True)

    def _digest(self) -> bytes:
        return sha256(self._file.read_bytes()).hexdigest().encode()
