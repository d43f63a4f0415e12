"""The generated parts of the shells' completions: tables of commands and flags, in each shell's own syntax."""
import re
from collections.abc import Iterator
from shlex import quote

from interface import Command, Flag, policy_flags

ZSH_ACTIONS = {"folder": "_files -/", "file": "_files", "variable": "_parameters -g '*export*'", "host": "_hosts",
               "text": " "}
FISH_ACTIONS = {"folder": "-xa '(__fish_complete_directories)'", "file": "-rF", "variable": "-xa '(set -xn)'",
                "host": "-xa '(__fish_print_hostnames)'", "text": "-x", "nothing": ""}


def bash_flags(flags: list[Flag]) -> str:
    return " ".join(f"[{flag.name}]={quote(' '.join([flag.kind, *flag.choices]))}" for flag in flags)


def bash_case(command: Command) -> str:
    return (f"    {command.name}) flags=({bash_flags(command.flags)}) policy={int(bool(command.policy))}"
            f" program={int(command.takes_program)} paths={int(command.takes_paths)}"
            f" operands={quote(' '.join(command.operands))} ;;")


def zsh_escape(text: str) -> str:
    return re.sub(r"[\\\[\]:]", r"\\\g<0>", text)


def zsh_flag(flag: Flag) -> str:
    about = f"[{zsh_escape(flag.help)}]"
    if not flag.argument:
        return quote(flag.name + about)
    action = f"({zsh_escape(' '.join(flag.choices))})" if flag.choices else ZSH_ACTIONS[flag.kind]
    return quote(f"*{flag.name}{'=' if flag.name[1] == '-' else ''}{about}:{zsh_escape(flag.argument)}:{action}")


def zsh_case(command: Command) -> str:
    specs = [*map(zsh_flag, command.flags), *(["$policy"] if command.policy else [])]
    if command.takes_program:
        specs.append("$program")
    elif command.operands:
        specs.append(quote(f"1:argument:({' '.join(command.operands)})"))
    if command.takes_paths:
        specs.append(quote("*:path:_files"))
    return f"    {command.name}) specs=({' '.join(specs)}) ;;"


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text) + "'"


def fish_flag(names: str, flag: Flag) -> str:
    action = f"-xa {fish_quote(' '.join(flag.choices))}" if flag.choices else FISH_ACTIONS[flag.kind]
    option = f"{'-l' if flag.name[1] == '-' else '-s'} {flag.name.lstrip('-')}"
    return f"complete -c stile -n '__stile_flags_of {names}' {option} -d {fish_quote(flag.help)} {action}".rstrip()


def fish_lines(commands: list[Command]) -> Iterator[str]:
    for command in commands:
        yield f"complete -c stile -n __stile_at_start -a {command.name} -d {fish_quote(command.summary)}"
        yield from (fish_flag(command.name, flag) for flag in command.flags)
        if command.operands:
            yield f"complete -c stile -n '__stile_operand_of {command.name}' -a '{' '.join(command.operands)}'"
        if command.takes_paths:
            chosen = f"__fish_seen_subcommand_from {' '.join(command.operands)}"
            yield f"complete -c stile -n '__stile_flags_of {command.name}; and {chosen}' -F"
    names = " ".join(command.name for command in commands if command.policy)
    yield from (fish_flag(names, flag) for flag in policy_flags(commands))


def parts(commands: list[Command]) -> dict[str, str]:
    policy = policy_flags(commands)
    valued = {flag.name for command in commands for flag in command.own + policy if flag.argument}
    return {
        "COMMANDS": " ".join(command.name for command in commands),
        "COMMANDS_WITH_PROGRAM": " ".join(command.name for command in commands if command.takes_program),
        "FLAGS_WITH_VALUE": " ".join(sorted(valued)),
        "BASH_CASES": "\n".join(map(bash_case, commands)),
        "BASH_POLICY": bash_flags(policy),
        "ZSH_COMMANDS": "\n    ".join(quote(f"{command.name}:{command.summary}") for command in commands),
        "ZSH_CASES": "\n".join(map(zsh_case, commands)),
        "ZSH_POLICY": "\n    ".join(map(zsh_flag, policy)),
        "FISH_LINES": "\n".join(fish_lines(commands)),
    }
