"""Run an agent's commands and tool calls in a fail-closed sandbox. docs/python.md is the manual."""
from .asynchronous import AsyncProcess, AsyncSession
from .errors import (Cancelled, Denied, Error, Invalid, IsADirectory, NotADirectory, NotFound, OutputTooLong,
                     SandboxFailed, Timeout)
from .results import Answer, Question, Result
from .session import Process, Session

__all__ = ["Answer", "AsyncProcess", "AsyncSession", "Cancelled", "Denied", "Error", "Invalid", "IsADirectory",
           "NotADirectory", "NotFound", "OutputTooLong", "Process", "Question", "Result", "SandboxFailed",
           "Session", "Timeout"]
