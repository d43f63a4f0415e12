#!/usr/bin/env python3
"""An agent loop for any OpenAI-compatible endpoint, with every tool call going through stile.

    agent.py http://localhost:8080/v1 MODEL "Make the tests pass" --auto

Words after the task are stile's policy flags. OPENAI_API_KEY is sent if it is set.
"""
import json
import os
import sys
import urllib.error
import urllib.request
from typing import Any

import stile

TURNS_MAX = 50


def approve(question: stile.Question) -> bool:
    print(question.subject, question.access, question.detail, "Allow? [y/N] ", sep="\n", end="", file=sys.stderr)
    return sys.stdin.readline().strip().lower() == "y"


def run_tool(session: stile.Session, function: dict[str, str]) -> str:
    try:
        return session.call(function["name"], **json.loads(function["arguments"] or "{}")).text
    except (ValueError, TypeError) as error:
        return f"[invalid: the arguments are not valid JSON, or not an object: {error}]"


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
    except (ValueError, LookupError, TypeError):
        sys.exit(f"agent: the answer of {url} is no chat completion")


def work(session: stile.Session, url: str, model: str, task: str) -> str:
    tools = [{"type": "function", "function": {
        "name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]}}
        for tool in session.tools()]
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
    try:
        with stile.Session(mode="ask", approve=approve, flags=flags) as session:
            print("".join(c for c in work(session, url, model, task) if c.isprintable() or c in "\n\t"))
    except stile.Error as error:
        sys.exit(f"agent: {error}")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
