"""Pictures and PDFs that go to a model with a text, and the form in which a run stores them."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NotRequired

from typing_extensions import TypedDict

IMAGE_TOKENS = 40_000
"""The worst case for a picture. Most models count a thirtieth of this, but some small ones nearly all."""
PDF = "application/pdf"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
    PDF: rb".{0,1019}?%PDF-",
}


@dataclass(frozen=True, slots=True)
class Attachment:
    """A picture or a PDF for a model. Give one with a goal, a request or a message, or return one from a tool."""

    data: bytes = field(repr=False)
    name: str = ""
    """What people and the model know it by."""

    @property
    def media_type(self) -> str | None:
        """Told by its first bytes, never by its name. None unless it is a PNG, JPEG, GIF, WebP or PDF."""
        return next((kind for kind, start in _SIGNATURES.items() if re.match(start, self.data, re.DOTALL)), None)


class StoredAttachment(TypedDict):
    """An attachment in an event's content."""

    id: str
    """The SHA-256 of its bytes."""
    name: str
    media_type: str
    bytes: int
    tokens: int
    data: NotRequired[str]
    """In base64. Only the first event of a run that brings these bytes has them."""


@dataclass(frozen=True, slots=True)
class CheckedAttachment(Attachment):
    """An attachment that is within the limits, with the most tokens that it can count as."""

    tokens: int = IMAGE_TOKENS

    @property
    def id(self) -> str:
        return sha256(self.data).hexdigest()

    def stored(self) -> StoredAttachment:
        return StoredAttachment(
            id=self.id,
            name=self.name,
            media_type=str(self.media_type),
            bytes=len(self.data),
            tokens=self.tokens,
            data=b64encode(self.data).decode(),
        )


def worst_tokens(attachment: Attachment) -> int:
    return attachment.tokens if isinstance(attachment, CheckedAttachment) else IMAGE_TOKENS
