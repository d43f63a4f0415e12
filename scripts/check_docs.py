"""Fails if a page links to a file or heading that is not there, names a test that does not exist, or is not in the
README's table."""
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
    for name, test in re.findall(r"([\w/.]+\.py)::(\w+)", page.read_text()):
        module = TOP / name
        if not module.is_file() or not re.search(rf"^def {test}\(", module.read_text(), re.MULTILINE):
            yield f"{page.relative_to(TOP)}: there is no test {name}::{test}"


def unlisted_pages() -> Iterator[str]:
    table = (TOP / "README.md").read_text().partition("\n## Documentation\n")[2]
    for page in sorted(TOP.glob("docs/*.md")):
        if f"(docs/{page.name})" not in table:
            yield f"README.md: the table of pages lacks docs/{page.name}"


def main() -> str | None:
    pages = [*TOP.glob("*.md"), *TOP.glob("docs/*.md")]
    faults = [fault for page in pages for check in (broken_links, missing_tests) for fault in check(page)]
    return "\n".join([*faults, *unlisted_pages()]) or None


if __name__ == "__main__":
    sys.exit(main())
