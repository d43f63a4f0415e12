"""The values that a session gives."""
import enum
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Result:
    """`fields` is the whole result object. The streams are exact for an operation, and cleaned for a tool."""

    status: str
    exit_code: int | None
    signal: int | None
    stdout: bytes
    stderr: bytes
    notes: list[str]
    changed: list[str]
    text: str = field(repr=False)
    fields: dict[str, Any] = field(repr=False)

    @classmethod
    def of(cls, fields: dict[str, Any], stdout: bytes, stderr: bytes) -> "Result":
        return cls(fields["status"], fields["exit_code"], fields["signal"], stdout or fields["stdout"].encode(),
                   stderr or fields["stderr"].encode(), fields["notes"], fields["changed"], fields["text"], fields)


@dataclass(frozen=True)
class Question:
    """What a call wants allowed. Its text is safe to show on a terminal."""

    subject: str
    access: str
    detail: str
    offers_session: bool


class Answer(enum.Enum):
    DENY = 0
    ONCE = 1
    SESSION = 2
