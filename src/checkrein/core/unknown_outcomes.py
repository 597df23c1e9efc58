"""Tells the errors after which nobody knows whether a call took effect.

Client libraries share no base class for these, so they are known by their names, and none has to be imported.
"""

import re

_NO_REPLY = re.compile(
    "Timeout|TimedOut|DeadlineExceeded"
    "|ConnectionReset|ConnectionAborted|Disconnected|RemoteProtocolError|IncompleteRead|ClientPayloadError"
)
_NEVER_SENT = re.compile("ConnectTimeout|PoolTimeout|ConnectError|ClientConnectorError")


def leaves_outcome_unknown(error: BaseException) -> bool:
    """Whether it, or an error that led to it, is a timeout or a connection that was lost after it had been made."""
    ahead: list[BaseException | None] = [error]
    seen = set[int]()
    while ahead:
        if (one := ahead.pop()) is None or id(one) in seen:
            continue
        seen.add(id(one))
        names = " ".join(kind.__name__ for kind in type(one).__mro__)
        # What lies below a failure to connect is only its cause, such as the socket's own timeout.
        if _NEVER_SENT.search(names) and not isinstance(one, TimeoutError):
            continue
        if _NO_REPLY.search(names):
            return True
        # `raise ... from None` only shortens the traceback, and says nothing about the effect.
        ahead += (one.__cause__, one.__context__, *(one.exceptions if isinstance(one, BaseExceptionGroup) else ()))
    return False
