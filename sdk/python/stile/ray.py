"""Sessions on a Ray cluster. Ray schedules and retries. docs/ray.md is the manual."""
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray  # type: ignore[import]
from tqdm.auto import tqdm  # type: ignore[import]

from .errors import Error, NotFound, SandboxFailed
from .results import Result
from .scratch import ScratchSession

# Tasks and their files that Ray holds at once.
PENDING_MAX = 1000


@dataclass(frozen=True)
class Task:
    """`files` are written first, and `outputs` read afterwards. `archive` is a tar archive to start from."""

    argv: Sequence[str]
    files: Mapping[str, bytes | str] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    archive: bytes | None = None
    input: bytes | None = None
    env: Mapping[str, str] | None = None
    timeout: float | None = None


@dataclass(frozen=True)
class Outcome:
    """`error` is why a step was not done, such as a Timeout. `files` lacks the outputs that were not made."""

    result: Result | None
    error: Error | None
    files: dict[str, bytes]
    audit: list[dict[str, Any]]


def resources(cpus: float, memory: int | None, policy: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Ray's options and the session's settings, which say the same."""
    if "cpu" in policy:
        raise TypeError("give cpus, so that Ray reserves what the session may use")
    limits = {"cpu": math.ceil(cpus * 100), **({"memory": memory} if memory else {})}
    return {"num_cpus": cpus, "memory": memory}, {**policy, **limits}


def session(*, cpus: float = 1, memory: int | None = None, **policy: Any) -> Any:
    """An actor with the methods of a Session, and `audit`, in a new workspace. `memory` is in bytes."""
    options, settings = resources(cpus, memory, policy)
    return ray.remote(ScratchSession).options(**options).remote(**settings)


def run_task(task: Task, settings: dict[str, Any]) -> Outcome:
    result, failure, files = None, None, {}
    with ScratchSession(**{"checkpoint": False, **settings}) as scratch:
        try:
            if task.archive is not None:
                scratch.unpack(task.archive)
            for path, data in task.files.items():
                scratch.write(path, data)
            result = scratch.exec(task.argv, input=task.input, env=task.env, timeout=task.timeout)
            for path in task.outputs:
                try:
                    files[path] = scratch.read(path)
                except NotFound:
                    continue
        except SandboxFailed:
            raise
        except Error as error:
            failure = error
        return Outcome(result, failure, files, scratch.audit())


def map(tasks: Iterable[Task], *, cpus: float = 1, memory: int | None = None, retries: int = 3, progress: bool = True,
        **policy: Any) -> list[Outcome]:
    """Runs each task in a session of its own, and gives the outcomes in order. A task whose worker or sandbox
    failed is run again. After `retries` of those, its outcome has SandboxFailed."""
    options, settings = resources(cpus, memory, policy)
    remote = ray.remote(run_task).options(**options, max_retries=retries, retry_exceptions=[SandboxFailed])
    listed = list(tasks)
    outcomes: dict[int, Outcome] = {}
    pending: dict[Any, int] = {}
    try:
        with tqdm(total=len(listed), unit="task", disable=not progress) as bar:
            while len(outcomes) < len(listed):
                for index in range(len(outcomes) + len(pending), min(len(listed), len(outcomes) + PENDING_MAX)):
                    pending[remote.remote(listed[index], settings)] = index
                (done,), _ = ray.wait(list(pending))
                outcomes[pending.pop(done)] = collect(done)
                bar.update()
    finally:
        for reference in pending:
            ray.cancel(reference)
    return [outcomes[index] for index in range(len(listed))]


def collect(reference: Any) -> Outcome:
    try:
        outcome: Outcome = ray.get(reference)
        return outcome
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        if isinstance(error, ray.exceptions.RayTaskError) and not isinstance(cause, SandboxFailed):
            raise
        return Outcome(None, SandboxFailed(str(cause)), {}, [])
