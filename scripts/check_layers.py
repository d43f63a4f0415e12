"""Fails if an include points up the table of layers in docs/architecture.md, or a folder is not in that table."""
import re
import sys
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
SOURCE = TOP / "src"
TABLE = (TOP / "docs/architecture.md").read_text().split("| Folders in `src/` |")[1].split("\n\n")[0]
LAYERS = [re.findall(r"`(\w+)`", row.split("|")[1]) for row in TABLE.splitlines()[2:]]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
# Deciding knows nothing of namespaces. Helpers are programs of their own, and share only plain code.
CONFINING = {"sandbox", "cgroup", "net", "executor", "workspace", "view", "git", "protect", "history"}
APART = {"policy": CONFINING, "shell": CONFINING, "executor": {"tools"}}
HELPERS_MAY_INCLUDE = {"base", "helpers", "model", "tools", "cgroup", "agent"}


def is_allowed(folder: str, included: str) -> bool:
    if folder == "helpers":
        return included in HELPERS_MAY_INCLUDE
    # Whoever starts a helper includes its protocol.
    if included == "helpers":
        return folder in ("tools", "selftest", "agent", "cli")
    return included in DEPTH and DEPTH[included] >= DEPTH[folder] and included not in APART.get(folder, ())


def main() -> int:
    folders = {path.name for path in SOURCE.iterdir() if path.is_dir()} - {"helpers"}
    if folders != set(DEPTH):
        print(f"docs/architecture.md: the table of layers and src/ differ in {sorted(folders ^ set(DEPTH))}")
        return 1
    faults = 0
    for path in sorted(SOURCE.rglob("*.[ch]")):
        folder = path.relative_to(SOURCE).parts[0]
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE):
            if not is_allowed(folder, included):
                print(f"{path.relative_to(SOURCE.parent)}: {folder} may not include {included}")
                faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
