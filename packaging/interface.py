"""stile's commands and flags, read from the built program's --help."""
import re
import subprocess
from dataclasses import dataclass

POLICY_HEADING = "\nPOLICY flags"
# Values that --help does not list. tests/blackbox/test_completions.py holds them to what the program accepts.
CHOICES = {
    "CAP": "filesystem:read shell:complex workspace:write git:write host:read network secrets remote:write ssh",
    "CLIENT": "claude-code codex gemini opencode cursor vscode",
    "TOOL": "read_file search_files patch write_file delete_file move_file terminal job fetch_url search_internet",
}
KINDS = {"DIR": "folder", "FILE": "file", "PATH": "file", "GLOB": "file", "NAME[=VALUE]": "variable",
         "NAME[:PORT]": "host"}


@dataclass
class Flag:
    name: str
    argument: str  # empty for a switch
    help: str

    @property
    def choices(self) -> list[str]:
        return self.argument.split("|") if self.argument.islower() else CHOICES.get(self.argument, "").split()

    @property
    def kind(self) -> str:
        """What follows it: nothing, a choice, text, or one of KINDS."""
        return "choice" if self.choices else KINDS.get(self.argument, "text" if self.argument else "nothing")


@dataclass
class Command:
    name: str
    summary: str
    usage: list[str]
    paragraphs: list[str]  # an indented one is an example
    own: list[Flag]
    policy: list[Flag]

    @property
    def flags(self) -> list[Flag]:
        return [*self.own, Flag("--help", "", "List the flags")]

    @property
    def takes_program(self) -> bool:
        return "COMMAND" in self.usage[0]

    @property
    def takes_paths(self) -> bool:
        """Whether paths follow its first operand."""
        return any(line.endswith(" PATH...") for line in self.usage)

    @property
    def operands(self) -> list[str]:
        """The choices for its first operand."""
        firsts = [word for line in self.usage for word in line.replace("[POLICY]", "").split()[2:3]]
        return [choice for word in firsts if word.isalpha() for choice in Flag("", word, "").choices]


def output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def take_flags(text: str) -> tuple[list[Flag], str]:
    """The flags that the text lists, and the rest of it."""
    entry = re.compile(r"^  (-[\w-]+)(?: ([A-Z][A-Z\[\]:=]*|\S+(?=  ))(?= ))? +(.*(?:\n   +\S.*)*)\n", re.M)
    flags = [Flag(name, argument, sentence(" ".join(about.split()))) for name, argument, about in entry.findall(text)]
    return flags, entry.sub("", text)


def read_command(stile: str, name: str, summary: str) -> Command:
    text, _, policy = output(stile, name, "--help").partition(POLICY_HEADING)
    own, rest = take_flags(text + "\n")
    usage, *paragraphs = (part.strip("\n") for part in rest.split("\n\n") if part.strip())
    for flag, argument in re.findall(r"(?<![\w-])(--?[a-z][\w-]*)(?: (\w[\w|]*))?", usage):
        if flag not in [known.name for known in own]:
            own.append(Flag(flag, argument, f"One of {argument.replace('|', ', ')}" if "|" in argument else ""))
    forms = ["stile " + " ".join(form.split()) for form in usage.split("stile ")[1:]]
    return Command(name, summary, forms, paragraphs, own, take_flags(policy)[0])


def read_commands(stile: str) -> list[Command]:
    listed = re.findall(r"^  ([a-z]+) +([A-Z].*)$", output(stile, "--help"), re.M)
    return [read_command(stile, name, summary) for name, summary in listed]


def policy_flags(commands: list[Command]) -> list[Flag]:
    return next(command.policy for command in commands if command.policy)
