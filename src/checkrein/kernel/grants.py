"""A grant authorises one person's act on one subject, once and for a time. It does not bind the words."""

from datetime import datetime

from checkrein.core.actors import Actor
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.values import canonical
from checkrein.journal import queries
from checkrein.kernel.kernel import Kernel

LONGEST = 4096
FORGED = Stop("rejected", "The grant is forged or damaged: this project did not sign it.", cause="forged")


def subject_key(kernel: Kernel, name: str, tenant: str | None, subject: object) -> str:
    return kernel.journal.blind(canonical(["subject", name, tenant, str(subject)]))


def sign(kernel: Kernel, state: State) -> str:
    """A JSON Web Token. Its subject is blinded, since it passes through browsers and their logs."""
    import jwt

    assert state.granted is not None
    key, private = kernel.journal.keys.signer()
    claims = {
        "jti": state.run,
        "aud": state.name,
        "sub": state.actor.id,
        "tenant": state.actor.tenant,
        "subject": state.granted.subject_key,
        "exp": datetime.fromisoformat(state.granted.expires).timestamp(),
    }
    return jwt.encode(claims, private, "EdDSA", {"kid": key})


def read(kernel: Kernel, grant: object) -> dict[str, str] | None:
    """The claims of a grant that this project signed."""
    import jwt
    from jwt.utils import base64url_decode, base64url_encode

    if not isinstance(grant, str) or len(grant := grant.strip()) > LONGEST:
        return None
    try:
        # Base64 has several spellings of its last character, and only ours is the grant.
        signature = grant.rpartition(".")[2]
        public = kernel.journal.keys.public(str(jwt.get_unverified_header(grant).get("kid")))
        if public is None or base64url_encode(base64url_decode(signature)).decode() != signature:
            return None
        # Expiry is judged by the project's clock, and the rest against the run.
        return jwt.decode(grant, public, ["EdDSA"], options={"verify_exp": False, "verify_aud": False})
    except (jwt.PyJWTError, ValueError):
        return None


def misuse(kernel: Kernel, claims: dict[str, str], actor: Actor, name: str | None, subject: object) -> Stop | None:
    """Whether the grant is for something else than it is being used for."""
    if (claims["sub"], claims["tenant"]) != (actor.id, actor.tenant):
        return Stop("rejected", "The grant was given to another person.", cause="person")
    if name not in (None, claims["aud"]):
        return Stop("rejected", "The grant is for another capability.", cause="capability")
    if subject is not None and subject_key(kernel, claims["aud"], actor.tenant, subject) != claims["subject"]:
        return Stop("rejected", "The grant is for another subject.", cause="subject")
    return None


async def spent(kernel: Kernel, state: State) -> Stop | None:
    """Why a run's grant can no longer be used, if it cannot."""
    assert state.granted is not None
    if state.accepted is not None:
        return Stop("rejected", "The grant was already used; it works once.", cause="used")
    if state.status == "cancelled" and state.stopped and state.stopped.cause != "void":
        return Stop("cancelled", "The suggestion was dropped, and its grant with it.", cause="dropped")
    if state.status == "expired" or state.granted.expires <= kernel.clock.stamp():
        expires = state.granted.expires
        return Stop("expired", f"The grant expired at {expires}; ask for a new suggestion.", cause="expired")
    if state.status != "suggested" or not await kernel.query(queries.grant_is_open, state.run):
        return Stop("rejected", "The grant is void: another suggestion for its subject was accepted.", cause="void")
    return None
