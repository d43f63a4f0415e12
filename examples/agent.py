#!/usr/bin/env python3
"""An agent loop for any OpenAI-compatible endpoint, with every tool call going through libstile.

    agent.py http://localhost:8080/v1 MODEL "Make the tests pass" --auto

Words after the task are stile's policy flags. OPENAI_API_KEY is sent if it is set.
"""
import ctypes
import json
import os
import sys
import urllib.error
import urllib.request
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

TURNS_MAX = 50
Approver = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)
SIGNATURES: dict[str, list[Any]] = {  # the result, then the arguments
    "stile_open": [c_void_p, c_void_p, c_void_p],
    "stile_tools": [c_char_p, c_void_p],
    "stile_set_approver": [None, c_void_p, Approver, c_void_p],
    "stile_question_subject": [c_char_p, c_void_p],
    "stile_question_access": [c_char_p, c_void_p],
    "stile_question_detail": [c_char_p, c_void_p],
    "stile_call_new": [c_void_p, c_void_p, c_char_p, c_char_p],
    "stile_call_run": [c_int, c_void_p],
    "stile_call_text": [c_char_p, c_void_p],
    "stile_call_free": [None, c_void_p],
    "stile_close": [None, c_void_p],
}
lib = ctypes.CDLL("libstile.so.0")
for name, types in SIGNATURES.items():
    getattr(lib, name).restype, getattr(lib, name).argtypes = types[0], types[1:]


def approve(_context: int, question: int) -> int:
    try:
        parts = (lib.stile_question_subject, lib.stile_question_access, lib.stile_question_detail)
        print(*(part(question).decode() for part in parts), "Allow? [y/N] ", sep="\n", end="", file=sys.stderr)
        return 1 if input().strip().lower() == "y" else 0
    except BaseException:  # ctypes would return an arbitrary number, which might mean yes
        return 0


def run_tool(session: int, function: dict[str, str]) -> str:
    call = lib.stile_call_new(session, *(function[key].encode(errors="surrogatepass") for key in ("name", "arguments")))
    lib.stile_call_run(call)
    text: str = lib.stile_call_text(call).decode()
    lib.stile_call_free(call)
    return text


def complete(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(url.rstrip("/") + "/chat/completions", json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    if key := os.environ.get("OPENAI_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        with urllib.request.urlopen(request, timeout=600) as response:
            return json.load(response)["choices"][0]["message"]
    except urllib.error.HTTPError as error:
        sys.exit(f"agent: {error}: {error.read(1000)!r}")
    except OSError as error:
        sys.exit(f"agent: cannot reach {url}: {error}")


def work(session: int, url: str, model: str, task: str) -> str:
    tools = [{"type": "function", "function": {
        "name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]}}
        for tool in json.loads(lib.stile_tools(session))]
    messages: list[Any] = [{"role": "user", "content": task}]
    for _ in range(TURNS_MAX):
        reply = complete(url, {"model": model, "messages": messages, "tools": tools})
        messages.append(reply)
        if not reply.get("tool_calls"):
            return str(reply.get("content") or "")
        for call in reply["tool_calls"]:
            print(f"> {call['function']!a:.200}", file=sys.stderr)
            text = run_tool(session, call["function"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    sys.exit(f"agent: no answer after {TURNS_MAX} turns")


def main(url: str, model: str, task: str, *flags: str) -> None:
    error = c_char_p()
    session = lib.stile_open((c_char_p * (len(flags) + 1))(*map(os.fsencode, flags)), ctypes.byref(error))
    if not session:
        sys.exit(f"agent: {os.fsdecode(error.value or b'out of memory')}")
    approver = Approver(approve)  # must stay alive as long as the session
    lib.stile_set_approver(session, approver, None)
    try:
        print("".join(c for c in work(session, url, model, task) if c.isprintable() or c in "\n\t"))
    finally:
        lib.stile_close(session)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
