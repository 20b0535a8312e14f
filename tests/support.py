"""What many tests share: a plain loop on the real SDK, and the command line."""

import functools
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MODEL = "claude-sonnet-4-6"
LOOPREPLAY = [sys.executable, "-m", "loopreplay"]
SCHEMAS = [{"name": "lookup", "input_schema": {"type": "object"}}]

REQUIRE_EVERYTHING = bool(os.environ.get("REQUIRE_EVERYTHING"))  # set by .ci/run


def need(present, reason):
    """Skip for something that a checkout may lack, but CI may not."""
    if not present:
        (pytest.fail if REQUIRE_EVERYTHING else pytest.skip)(reason)


def asking(text="Hello", **options):
    messages = [{"role": "user", "content": text}]
    return {"model": MODEL, "max_tokens": 1000, "messages": messages, **options}


def text_of(message):
    return "".join(block.text for block in message.content if block.type == "text")


def ask(client, text="Hello", **options):
    return text_of(client.messages.create(**asking(text, **options)))


def run_loop(client, question="Hello", run_tool=lambda name, args: "ok", **options):
    request = asking(question, **{"tools": SCHEMAS, **options})
    while True:
        message = client.messages.create(**request)
        if message.stop_reason != "tool_use":
            return text_of(message)
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": str(run_tool(b.name, b.input))}
            for b in message.content
            if b.type == "tool_use"
        ]
        request["messages"] += [
            {"role": "assistant", "content": message.content},
            {"role": "user", "content": results},
        ]


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def cli(*arguments, **options):
    command = [*LOOPREPLAY, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)


def assert_refused(result, *words):
    """Bad usage or input: status 2, and a message with no traceback."""
    assert result.returncode == 2, result
    assert "Traceback" not in result.stderr
    assert result.stdout == ""
    for word in words:
        assert word in result.stderr


@contextmanager
def server(*arguments, **options):
    """Yields the URL and the process of `loopreplay serve`."""
    command = [*LOOPREPLAY, "serve", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield url, process
        finally:
            process.kill()
