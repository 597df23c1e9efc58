"""Reads the pictures and PDFs that a caller or a tool gives, and holds them to the limits."""

import logging
import os
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from checkrein.core.attachments import PDF, Attachment, CheckedAttachment
from checkrein.core.errors import InputError
from checkrein.core.secrets import Secrets

MOST_FILES = 20
MOST_BYTES = 20 * 2**20
"""For all that go with one text. In base64 that stays within the 32 MB that providers take in a request."""
MOST_PAGES = 100
PAGE_TOKENS = 8000
"""The worst case for the picture that a provider makes of a page. Its text is counted besides."""
AttachmentSource = Attachment | Path | str

# Without a handler, its remarks on a damaged file would be printed beside our message.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def as_attachment(value: Any) -> Attachment | None:
    """Ours as it is, or one made from pydantic-ai's `BinaryContent`."""
    if isinstance(value, Attachment):
        return value
    if getattr(type(value), "kind", None) == "binary" and isinstance(getattr(value, "data", None), bytes):
        return Attachment(value.data)
    return None


def read_attachment(source: object, secrets: Secrets) -> CheckedAttachment:
    """Raises InputError, which names the file and the cause. It blocks."""
    given = _read(Path(source)) if isinstance(source, str | os.PathLike) else as_attachment(source)
    if given is None or not isinstance(given.data, bytes):
        raise InputError(f"an attachment is a path or an Attachment(data, name), not {type(source).__name__}")
    kind = given.media_type
    name = "".join(filter(str.isprintable, secrets.scrub(str(given.name))))[:200].strip()
    name = name or (f"attachment.{kind.partition('/')[2]}" if kind else "the file")
    try:
        if kind is None:
            raise ValueError("it is not a PNG, JPEG, GIF, WebP or PDF; convert it" if given.data else "it is empty")
        if len(given.data) > MOST_BYTES:
            raise ValueError(f"it is larger than the limit of {MOST_BYTES // 2**20} MB")
        if kind == PDF:
            return CheckedAttachment(given.data, name, _pdf_tokens(given.data, secrets))
        return CheckedAttachment(given.data, name)
    except ValueError as error:
        raise InputError(f"{name} cannot be attached: {error}") from None


def require_room(attachments: Sequence[Attachment]) -> None:
    """For those that go with one text."""
    if len(attachments) > MOST_FILES:
        raise InputError(f"at most {MOST_FILES} files can be attached at once")
    if sum(len(one.data) for one in attachments) > MOST_BYTES:
        raise InputError(f"the attachments together are larger than the limit of {MOST_BYTES // 2**20} MB")


def _read(path: Path) -> Attachment:
    try:
        with path.open("rb") as file:
            return Attachment(file.read(MOST_BYTES + 1), path.name)
    except (OSError, ValueError) as error:
        raise InputError(f"{str(path)[:200]} cannot be attached: {getattr(error, 'strerror', error)}") from None


def _pdf_tokens(data: bytes, secrets: Secrets) -> int:
    from pypdf import PdfReader

    try:
        reader = PdfReader(BytesIO(data))
        pages = 0 if reader.is_encrypted else len(reader.pages)
        text = "".join(page.extract_text() for page in reader.pages) if 0 < pages <= MOST_PAGES else ""
    except Exception:  # A damaged file makes pypdf raise errors of many classes.
        raise ValueError("the PDF is damaged; save it again") from None
    if reader.is_encrypted:
        raise ValueError("the PDF is encrypted, which providers refuse; save a copy without protection")
    if not 0 < pages <= MOST_PAGES:
        raise ValueError(f"it has {pages:,} pages, and a PDF can have 1 to {MOST_PAGES}")
    if secrets.scrub(text) != text:
        raise ValueError("it holds a secret, which cannot be scrubbed from a PDF")
    return pages * PAGE_TOKENS + len(text.encode(errors="replace"))
