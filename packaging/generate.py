"""generate.py STILE FOLDER TEMPLATE... : fills in the man pages and completions from the built program."""
import json
import re
import sys
from pathlib import Path

import completions
import manual
from interface import output, read_commands


def main() -> None:
    stile, folder, *templates = sys.argv[1:]
    stile = str(Path(stile).resolve())
    commands = read_commands(stile)
    parts = {**completions.parts(commands), **manual.parts(commands, json.loads(output(stile, "schema")))}
    for template in map(Path, templates):
        text = re.sub(r"@([A-Z_]+)@", lambda found: parts[found[1]], template.read_text())
        (Path(folder) / template.stem).write_text(text)


if __name__ == "__main__":
    main()
