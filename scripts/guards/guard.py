"""Each guard: the edits that remove it, the test that must then fail, and the selftest probes that must too.

An edit is a file in src/, text that occurs there once (white space aside), and its replacement. Where layers back
each other up, a guard removes as many as it takes for the promise to break. A named test must stay bounded without
its guard."""
from dataclasses import dataclass

Edit = tuple[str, str, str]


@dataclass
class Guard:
    name: str
    test: str  # FILE::TEST in tests/blackbox, without either "test_"
    edits: list[Edit]
    promises: str = ""  # the probes, with spaces between
    flags: tuple[str, ...] = ("--auto",)  # for selftest
    identity: str = "user"  # see jail
    namespaces: bool = True

    @property
    def node(self) -> str:
        return "tests/blackbox/test_" + self.test.replace("::", ".py::test_")

    @property
    def probes(self) -> list[str]:
        return self.promises.split()


def never(path: str, condition: str) -> Edit:
    return path, condition, "false"


def drop(path: str, text: str) -> Edit:
    return path, text, ""


RUNNER = "sandbox/launcher/child/runner.c"
LAUNCHER = "sandbox/launcher/child/main.c"
INIT = "sandbox/launcher/child/init.c"
MOUNTS = "sandbox/launcher/child/mounts.c"
STEPS = "sandbox/launcher/child/steps.c"
FILTER = "sandbox/launcher/generate_filter.c"
PLAN = "sandbox/placement.c"
GUARD = "protect/protection.c"
SAVE = "tools/files/save.c"
DECIDE = "policy/decide.c"
APPROVE = "session/approve.c"

NO_LANDLOCK = ("sandbox/launcher/child/landlock.c", "syscall(SYS_landlock_restrict_self, child->ruleset, 0)", "0")
KEEP_BOUNDING_SET = (RUNNER, "PR_CAPBSET_DROP, capability", "PR_CAPBSET_READ, capability")
KEEP_CAPABILITIES = (RUNNER, "syscall(SYS_capset, &header, none)", "0")
DUMPABLE_INIT = drop(LAUNCHER, "{STEP_PRIVILEGES, forbid_inspection},")
