"""A program that resumes from `state.json` and is killed: mortal.py URL never|turn|tool."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import anthropic

from loopreplay.agent import Agent, Incomplete, checkpoint_file

url, killed_at = sys.argv[1:]
state = Path("state.json")


def die():
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


async def pay(to: str, seconds: float = 0) -> str:
    with open("payments.log", "a") as log:
        print(to, file=log)
    await asyncio.sleep(seconds)
    return f"Paid {to}."


def save(messages):
    checkpoint_file(state)(messages)
    latest = json.dumps(messages[-1])
    running = "interrupted" in latest
    if (killed_at == "turn" and not running) or (
        killed_at == "tool" and running and "Paid" in latest
    ):
        die()


agent = Agent(
    model="claude-fable-5-2",
    tools=[pay],
    max_turns=3,
    make_client=lambda: anthropic.AsyncAnthropic(base_url=url, api_key="none"),
)
try:
    if state.exists():
        print(agent.run(messages=json.loads(state.read_bytes()), save=save))
    else:
        print(agent.run("Pay them.", save=save))
except Incomplete as stopped:
    print(stopped)
