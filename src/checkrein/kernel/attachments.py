"""Admits attachments to a run: from its caller, and from what a tool returns."""

from collections.abc import Sequence
from typing import Any

from checkrein.core.attachments import CheckedAttachment, StoredAttachment
from checkrein.core.errors import InputError
from checkrein.core.values import MAX_DEPTH
from checkrein.files.attachments import AttachmentSource, as_attachment, read_attachment, require_room
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.threads import call_blocking
from checkrein.models.attachments import why_not_taken


async def admit_attachments(kernel: Kernel, model: str, given: Sequence[AttachmentSource]) -> list[StoredAttachment]:
    """For an event's `attachments`. Raises InputError unless the model and its fallbacks can take them all."""

    def admit() -> list[StoredAttachment]:
        admitted: list[CheckedAttachment] = []
        for source in given if isinstance(given, list | tuple) else [given]:
            admitted.append(_admit(kernel, model, source, admitted))
        return [attachment.stored() for attachment in admitted]

    return await call_blocking(admit) if given else []


async def split_attachments(kernel: Kernel, model: str, result: Any) -> tuple[Any, list[StoredAttachment]]:
    """A tool's result with a mark in the place of each file, and those files.

    The tool has run, so a file that cannot be sent costs only itself: its mark says why.
    """
    admitted: list[CheckedAttachment] = []

    def mark(value: Any, depth: int = 0) -> Any:
        if depth < MAX_DEPTH and isinstance(value, dict):
            return {key: mark(item, depth + 1) for key, item in value.items()}
        if depth < MAX_DEPTH and isinstance(value, list | tuple):
            return [mark(item, depth + 1) for item in value]
        if as_attachment(value) is None:
            return value
        try:
            admitted.append(_admit(kernel, model, value, admitted))
        except InputError as error:
            return f"[Left out: {error}.]"
        return f"[Attached: {admitted[-1].name}]"

    if not _holds_a_file(result):
        return result, []
    return await call_blocking(lambda: (mark(result), [attachment.stored() for attachment in admitted]))


def _holds_a_file(result: Any) -> bool:
    waiting, seen = [result], set[int]()
    while waiting:
        if not isinstance(value := waiting.pop(), dict | list | tuple):
            if not isinstance(value, str | int | float) and as_attachment(value):
                return True
        elif id(value) not in seen:
            seen.add(id(value))
            waiting += value.values() if isinstance(value, dict) else value
    return False


def _admit(kernel: Kernel, model: str, source: object, earlier: list[CheckedAttachment]) -> CheckedAttachment:
    attachment = read_attachment(source, kernel.secrets)
    require_room([*earlier, attachment])
    for name in kernel.config.model_chain(model):
        if problem := why_not_taken(name, kernel.config.models[name], attachment, earlier):
            raise InputError(f"{attachment.name} cannot be attached: {problem}")
    return attachment
