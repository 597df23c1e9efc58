"""Ed25519 keys in PEM form: a private key that signs, then the public halves of earlier ones."""

import hashlib
import os
import re
from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from checkrein.core.errors import ConfigError, StoreError
from checkrein.core.values import canonical
from checkrein.files.private import write_private
from checkrein.journal.file_locks import exclusive

VARIABLE, FILE_VARIABLE = "CHECKREIN_SIGNING_KEY", "CHECKREIN_SIGNING_KEY_FILE"
_BLOCK = re.compile(rb"-----BEGIN (PRIVATE|PUBLIC) KEY-----(.*?)-----END \1 KEY-----", re.DOTALL)

Source = Path | bytes
"""A file of keys, or the keys themselves."""


def supplied(environ: Mapping[str, str]) -> Source | None:
    text, file = (environ.get(name, "").strip() for name in (VARIABLE, FILE_VARIABLE))
    if text and file:
        raise ConfigError(f"both {VARIABLE} and {FILE_VARIABLE} are set; keep one")
    if "PRIVATE KEY" in file:
        raise ConfigError(f"{FILE_VARIABLE} names a file; put the key itself in {VARIABLE}")
    return Path(file).absolute() if file else os.fsencode(text) or None


def private_parts(text: bytes) -> list[str]:
    """What must not be shown of these keys."""
    return [body.decode(errors="replace") for kind, body in _blocks(text) if kind == b"PRIVATE"]


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def generate() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())


class Keys:
    """Trust comes from here, never from the database, where whoever can forge could add a key."""

    def __init__(self, source: Source) -> None:
        self.path = source if isinstance(source, Path) else None
        self.where = str(self.path or VARIABLE)
        self.chosen = ""
        """Which private key signs, where there are several."""
        self._read_at: tuple[int, int] | None = None
        self._public: dict[str, Ed25519PublicKey] = {}
        self._private: dict[str, Ed25519PrivateKey] = {}
        if isinstance(source, bytes):
            self._load(source)
        self._refresh()

    @classmethod
    def create(cls, path: Path, key: bytes | None = None) -> "Keys":
        write_private(path, key or generate())
        return cls(path)

    def rotate(self) -> str:
        """Replace the file's private key, and keep only its public half. Returns the new key's id."""
        assert self.path is not None
        try:
            with exclusive(self.path.with_suffix(".lock")):
                write_private(self.path, generate() + self.export().encode())
        except OSError as error:
            raise StoreError(f"the keys in {self.path} cannot be written: {error.strerror}") from None
        return self.signer()[0]

    def signers(self) -> list[str]:
        self._refresh()
        if not self._private:
            raise StoreError(f"{self.where} holds no private key to sign with")
        return list(self._private)

    def signer(self) -> tuple[str, Ed25519PrivateKey]:
        signers = self.signers()
        key = self.chosen if self.chosen in signers else signers[0]
        return key, self._private[key]

    def public(self, key: str) -> Ed25519PublicKey | None:
        if key not in self._public:
            self._refresh()
        return self._public.get(key)

    def verifies(self, key: str, signature: bytes, message: bytes) -> bool:
        if (public := self.public(key)) is None:
            return False
        try:
            public.verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def sign(self, purpose: bytes, value: Any) -> str:
        """The key's id and its signature on a JSON value. `purpose` keeps it from passing for one on something else."""
        key, private = self.signer()
        return f"{key}.{private.sign(purpose + canonical(value).encode()).hex()}"

    def has_signed(self, purpose: bytes, value: Any, signature: object) -> bool:
        key, _, signed = str(signature).partition(".")
        try:
            return self.verifies(key, bytes.fromhex(signed), purpose + canonical(value).encode())
        except (TypeError, ValueError):
            return False

    def export(self) -> str:
        """Every public key, for someone who checks receipts."""
        self._refresh()
        form = (pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
        return "".join(key.public_bytes(*form).decode() for key in self._public.values())

    def _refresh(self) -> None:
        if self.path is None:
            return
        try:
            status = os.stat(self.path)
            if (status.st_ino, status.st_mtime_ns) != self._read_at:
                self._load(self.path.read_bytes())
                self._read_at = (status.st_ino, status.st_mtime_ns)
        except OSError as error:
            raise StoreError(f"the keys in {self.path} cannot be read: {error.strerror}") from None

    def _load(self, text: bytes) -> None:
        try:
            keys = [
                pem.load_der_private_key(b64decode(body, validate=True), None)
                if kind == b"PRIVATE"
                else pem.load_der_public_key(b64decode(body, validate=True))
                for kind, body in _blocks(text)
            ]
        except (ValueError, TypeError, UnsupportedAlgorithm):
            keys = []
        private = [key for key in keys if isinstance(key, Ed25519PrivateKey)]
        public = [key.public_key() for key in private] + [key for key in keys if isinstance(key, Ed25519PublicKey)]
        if not public:
            raise StoreError(f"{self.where} holds no Ed25519 key in PEM form")
        self._public = {key_id(key): key for key in public}
        self._private = {key_id(key.public_key()): key for key in private}


def _blocks(text: bytes) -> list[tuple[bytes, bytes]]:
    """On the way into a variable, line ends often become spaces or a written backslash and n."""
    return [(kind, re.sub(rb"\s|\\[rn]", b"", body)) for kind, body in _BLOCK.findall(text)]
