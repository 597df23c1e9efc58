"""The exception that keeps a login page from the model, and what it tells a person to do."""

import shlex
from typing import Any, Self


class LoginRequired(Exception):
    """A login page that the model may not see. `obstacle` is what the run then waits for a person to clear."""

    def __init__(self, reason: str, origin: str, **more: Any) -> None:
        super().__init__(reason)
        self.obstacle = {"what": "sign_in", "args": {"origin": origin}, "reason": reason, **more}

    @classmethod
    def until_a_person_signs_in(cls, why: str, origin: str, tenant: str | None) -> Self:
        command = shlex.join(["checkrein", "login", origin, *(() if tenant is None else ("--tenant", tenant))])
        return cls(f"Signing in to {origin} needs a person: {why}. Run `{command}`, then approve this.", origin)

    @classmethod
    def undeclared(cls, origin: str) -> Self:
        return cls(
            f"{origin} asks for a password, and no declared login matches that page. In checkrein.toml, add "
            f'[[browser.logins]] with origin = "{origin}", when (a CSS selector for the form), fill (for each '
            "field's selector, the name of a secret) and success (a selector that shows once signed in).",
            origin,
            fatal=True,
        )
