"""What every contender is asked to do, the floor that it is compared with, and the stopwatch."""

import gc
import itertools
import json
import operator
import statistics
import time

import anthropic
import httpx2

from loopreplay import FakeModel, call

TOOLS = [
    {
        "name": "lookup",
        "description": "Look up the status of an order.",
        "input_schema": {"type": "object", "properties": {"order": {"type": "integer"}}},
    }
]
OPTIONS = {"model": "claude-sonnet-4-6", "max_tokens": 1024, "tools": TOOLS}
RESULT = "The order left the warehouse on Monday and should arrive within three days. " * 3
_serial = itertools.count()


def sdk_client(**options):
    return anthropic.Anthropic(api_key="benchmark", **options)


def floor_client(step):
    """A client whose every request gets the bytes of `step`, canned."""
    with FakeModel(step):
        raw = sdk_client().messages.with_raw_response.create(messages=history(1), **OPTIONS)
    canned = json.dumps(raw.http_response.json()).encode()
    headers = {"content-type": "application/json"}
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers=headers, content=canned)
    )
    return sdk_client(http_client=httpx2.Client(transport=transport))


def history(length):
    messages = [{"role": "user", "content": "Where are my orders?"}]
    for turn in range(length // 2):
        messages += exchange(f"toolu_{turn:024}", turn)
    return messages


def exchange(call_id, turn):
    use = {"type": "tool_use", "id": call_id, "name": "lookup", "input": {"order": turn}}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": f"{turn}: {RESULT}"}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]


def send(client, length, count):
    """`count` requests of `length` messages. As in a loop, each one's newest messages are new."""
    prefix = history(length)[:-2]
    for number in itertools.islice(_serial, count):
        question = [{"role": "user", "content": f"Where is order {number}?"}]
        newest = exchange(f"toolu_x{number:023}", number) if prefix else question
        client.messages.create(messages=prefix + newest, **OPTIONS)


def converse(client, turns):
    """One conversation in which the model calls a tool in every turn."""
    messages = history(1)
    for turn in range(turns):
        reply = client.messages.create(messages=messages, **OPTIONS)
        messages += exchange(reply.content[0].id, turn)


def calls(turns):
    return [call("lookup", order=turn) for turn in range(turns)]


def race(contenders, rounds):
    """The seconds of each in each round. They take turns, so that a busy moment slows all alike."""
    times = {name: [] for name in contenders}
    for round_number in range(rounds + 1):
        for name, run in contenders.items():
            gc.collect()
            start = time.perf_counter()
            run()
            if round_number:  # the first warms up
                times[name].append(time.perf_counter() - start)
    return times


def report(what, times, requests=1):
    """Of each round's ratio to the first contender: the median, and the middle half."""
    (base_name, base), *others = times.items()
    parts = [f"{base_name} {statistics.median(base) / requests * 1000:.2f} ms"]
    for name, seconds in others:
        ratios = map(operator.truediv, seconds, base)
        low, median, high = statistics.quantiles(ratios, method="inclusive")
        parts.append(f"{name} {median:.2f}x ({low:.2f} to {high:.2f})")
    print(f"{what}: {', '.join(parts)}", flush=True)
