"""Why an operation was not done. A command that ran and failed is none of these: it has an exit code."""
import errno

from .results import Result


class Error(Exception):
    """`result` has what there is of the output. It is None if the call never began."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        # Not a default of the class: Ray's wrapper of an error looks in the original only for what it lacks.
        self.result: Result | None = None


class SandboxFailed(Error):
    """The call could not be confined or done, or the session has ended."""


class Denied(Error, PermissionError):
    """The policy, the approver or a file's permissions refused it."""


class Invalid(Error, ValueError):
    """It cannot be done as it was asked for."""


class NotFound(Error, FileNotFoundError):
    """There is no such file, folder or record."""


class IsADirectory(Error, IsADirectoryError):
    """The path names a folder."""


class NotADirectory(Error, NotADirectoryError):
    """A part of the path is no folder."""


class Timeout(Error, TimeoutError):
    """Its processes were killed at the time limit."""


class Cancelled(Error):
    """It was ended on request."""


class OutputTooLong(Error):
    """It was ended at `max_output`."""


KINDS: dict[str, type[Error]] = {
    "denied": Denied, "invalid": Invalid, "not_found": NotFound, "timeout": Timeout, "cancelled": Cancelled,
    "EISDIR": IsADirectory, "ENOTDIR": NotADirectory, "output": OutputTooLong}


def check(result: Result) -> Result:
    if result.status == "ok":
        return result
    name = result.fields.get("errno")
    cause = name or result.fields["limit"]
    error = KINDS.get(cause if cause in KINDS else result.status, SandboxFailed)(result.fields["reason"])
    if name and isinstance(error, OSError):
        error.errno = getattr(errno, name)
    error.result = result
    raise error
