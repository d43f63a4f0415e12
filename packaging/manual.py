"""The generated parts of the man pages, as scdoc."""
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from interface import Command, Flag, policy_flags

HEADER = Path(__file__).resolve().parents[1] / "include/stile.h"
WIDTH = 71


def prose(text: str) -> str:
    escaped = re.sub(r"^[-.#\[|:;]|[\\*_]", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"`([^`]*)`", r"*\1*", escaped)


def entry(term: str, about: str) -> str:
    return f"{term}\n\t{prose(about).removesuffix('.')}.\n"


def flag_entry(flag: Flag) -> str:
    return entry(f"*{flag.name}*" + (f" _{prose(flag.argument)}_" if flag.argument else ""), flag.help)


def command_section(command: Command) -> str:
    name = f"stile {command.name}"
    usage = "++\n".join(f"*{name}*" + prose(form).removeprefix(name) for form in command.usage)
    paragraphs = [f"```\n{text}\n```\n" if text.startswith(" ") else prose(text) + "\n" for text in command.paragraphs]
    return "\n".join([f"## {command.name}\n", usage + "\n", *paragraphs, *map(flag_entry, command.own)])


def value_type(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return " or ".join(f'"{name}"' for name in schema["enum"])
    if "items" in schema:
        return f"[{value_type(schema['items'])}, ...]"
    return "number or string" if "anyOf" in schema else str(schema["type"])


def key_entries(schema: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in schema["properties"].items():
        if "properties" in value:
            yield from key_entries(value, f"{key}.")
        elif "description" in value:
            yield entry(f"*{prose(prefix + key)}*: {value_type(value)}", value["description"])


def declarations() -> str:
    """The body of the library's header, folded to the width of a man page."""
    body = HEADER.read_text().split("#ifdef __cplusplus")[1].partition("#endif")[2].strip()
    lines = body.replace("\n * ", " ").replace("\\", "\\\\").splitlines()
    return "\n".join(textwrap.fill(line, WIDTH, subsequent_indent=" * " if line.startswith("/*") else " " * 8)
                     for line in lines)


def parts(commands: list[Command], schema: dict[str, Any]) -> dict[str, str]:
    return {
        "MAN_COMMANDS": "\n".join(map(command_section, commands)).rstrip(),
        "MAN_POLICY_FLAGS": "\n".join(map(flag_entry, policy_flags(commands))).rstrip(),
        "MAN_KEYS": "\n".join(key_entries(schema)).rstrip(),
        "MAN_HEADER": declarations(),
    }
