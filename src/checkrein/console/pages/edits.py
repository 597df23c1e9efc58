"""Compares versions of an edited value: to carry another person's edit over, and to place a refusal."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from checkrein.console.pages.forms import ABSENT, Form
from checkrein.core.state import ApprovalState
from checkrein.core.values import quote

Path = tuple[str | int, ...]


def at_version(approval: ApprovalState, version: int) -> Any:
    edits = approval.edits[: max(version - 1, 0)]
    return next(iter(edits[-1].edit.values())) if edits else approval.opened.args


def _parts(*values: Any) -> dict[Any, list[Any]] | None:
    """Their parts side by side, or None unless they are all objects, or all lists of one length."""
    if all(isinstance(value, dict) for value in values):
        return {key: [value.get(key, ABSENT) for value in values] for one in values for key in one}
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return dict(enumerate(map(list, zip(*values, strict=True))))
    return None


def changes(before: Any, after: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each place that differs, with what it holds afterwards."""
    if (parts := _parts(before, after)) is not None:
        for key, (old, new) in parts.items():
            yield from changes(old, new, (*path, key))
    elif before != after:
        yield path, after


def merged(base: Any, mine: Any, theirs: Any) -> Any:
    """Both people's changes to `base`. Where both changed one place, mine stays."""
    if mine == base:
        return theirs
    if (parts := _parts(mine, base, theirs)) is None:
        return mine
    whole = {key: merged(old, own, other) for key, (own, old, other) in parts.items()}
    return list(whole.values()) if isinstance(mine, list) else {k: v for k, v in whole.items() if v is not ABSENT}


def mark_carried(form: Form, base: Any, theirs: Any, editor: str | None) -> None:
    for path, value in changes(base, theirs):
        field = form.nearest(path)
        said = f"{editor} removed this." if value is ABSENT else f"{editor} changed this to {quote(value, 200)}."
        field.carried.append(said if field.value == value else f"{said} Your version differs.")


def blame_problem(form: Form, before: Any, after: Any, path: Sequence[str | int], message: str) -> None:
    """A check on a whole object names no one field, so its problem goes beside the first that changed in there."""
    within = (changed for changed, _ in changes(before, after) if changed[: len(path)] == tuple(path))
    form.blame(path, message, next(within, ()))


def blame_changes(form: Form, before: Any, after: Any, message: str, conditions: Sequence[str] = ()) -> None:
    """For a refusal that names no field: beside the changed fields that the rules read, or else the first."""
    changed, named = [path for path, _ in changes(before, after)], set(re.findall(r"\w+", " ".join(conditions)))
    for path in [path for path in changed if path and path[-1] in named] or changed[:1] or [()]:
        form.nearest(path).problems.append(message)
