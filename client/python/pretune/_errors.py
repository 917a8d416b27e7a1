"""An exception for each status of the daemon."""


class Error(Exception):
    """`status` is the name that the command's JSON has for it."""

    status = "failed"


class Miss(Error, LookupError):
    """A lookup found nothing that covers the request."""

    status = "miss"


class Pending(Error):
    """The tuning was queued in the background."""

    status = "pending"


class Timeout(Error, TimeoutError):
    """The deadline passed and the tuning goes on, or the daemon is silent."""

    status = "timeout"


class Invalid(Error, ValueError):
    """A bad argument or an impossible problem."""

    status = "invalid"


class Unsupported(Error):
    """No candidate exists, or none meets the constraints."""

    status = "unsupported"


class Shortage(Error):
    """Memory or queue room ran out; a later call may succeed."""

    status = "shortage"


class Denied(Error):
    """This user may not do that, or the daemon is not trusted."""

    status = "denied"


class Failed(Error):
    """Any other failure."""


class NoDaemon(Error, ConnectionError):
    """No daemon answers."""

    status = "no_daemon"


class BadVersion(Error):
    """The daemon or the library is too old for the request."""

    status = "bad_version"


# In the order of pretune_status, from 1.
_KINDS = (
    Miss,
    Pending,
    Timeout,
    Invalid,
    Unsupported,
    Shortage,
    Denied,
    Failed,
    NoDaemon,
    BadVersion,
)


def error_for(status: int | str, message: str) -> Error:
    """Takes a status by its number or its name."""
    for number, kind in enumerate(_KINDS, 1):
        if status in (number, kind.status):
            return kind(message)
    return Failed(message)
