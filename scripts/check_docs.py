"""Fails if a page links to a file or heading that is not there, or names a test that does not exist."""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.relative_to(TOP)}: nothing is at {name}#{anchor}"


def missing_tests(page: Path) -> Iterator[str]:
    for name, test in re.findall(r"`([a-z_]+): ([a-z_]+)`", page.read_text()):
        module = TOP / f"tests/blackbox/test_{name}.py"
        if not module.exists() or f"def test_{test}(" not in module.read_text():
            yield f"{page.relative_to(TOP)}: there is no test {name}: {test}"


def main() -> str | None:
    faults = [fault for page in [*TOP.glob("*.md"), *TOP.glob("docs/*.md")] for fault in broken_links(page)]
    return "\n".join([*faults, *missing_tests(TOP / "docs/assurance.md")]) or None


if __name__ == "__main__":
    sys.exit(main())
