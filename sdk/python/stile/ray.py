"""Sessions on a Ray cluster. Ray schedules and retries. docs/ray.md is the manual."""
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray  # type: ignore[import]
from tqdm.auto import tqdm  # type: ignore[import]

from .errors import Error, Invalid, NotFound, SandboxFailed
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

    def __post_init__(self) -> None:
        if isinstance(self.argv, (str, bytes)) or isinstance(self.outputs, (str, bytes)):
            raise TypeError("argv and outputs must be lists")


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
    if cpus <= 0 or not isinstance(memory, int | None):
        raise ValueError("cpus must be above 0, and memory a number of bytes")
    limits = {"cpu": math.ceil(cpus * 100), **({"memory": memory} if memory else {})}
    return {"num_cpus": cpus, "memory": memory}, {**policy, **limits}


class Actor(ScratchSession):
    def close(self) -> None:
        """Also ends the actor, which frees what Ray has reserved for it."""
        super().close()
        ray.get_runtime_context().current_actor.__ray_terminate__.remote()


def session(*, cpus: float = 1, memory: int | None = None, **policy: Any) -> Any:
    """An actor with the methods of a Session, and `audit`, in a new workspace. `memory` is in bytes."""
    options, settings = resources(cpus, memory, policy)
    return ray.remote(Actor).options(**options).remote(**settings)


def perform(scratch: ScratchSession, task: Task) -> Result:
    written = [] if task.archive is None else [scratch.unpack(task.archive)]
    written += [scratch.write(path, data) for path, data in task.files.items()]
    if any(result.notes for result in written):
        scratch.apply_held()
    return scratch.exec(task.argv, input=task.input, env=task.env, timeout=task.timeout)


def run_task(task: Task, settings: dict[str, Any]) -> Outcome:
    result, files = None, {}
    failures: list[Error] = []
    with ScratchSession(**{"checkpoint": False, **settings}) as scratch:
        try:
            result = perform(scratch, task)
        except TypeError as error:
            failures.append(Invalid(str(error)))
        except Error as error:
            failures.append(error)
        for path in task.outputs:
            try:
                files[path] = scratch.read(path)
            except NotFound:
                continue
            except Error as error:
                failures.append(error)
        for failure in failures:
            if isinstance(failure, SandboxFailed):
                raise failure
        return Outcome(result, failures[0] if failures else None, files, scratch.audit())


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
