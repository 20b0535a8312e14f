"""What the tests of the reference loop share."""

from loopreplay.agent import Agent

MODEL = "claude-fable-5-2"  # it thinks, and refuses thinking whose prefix has changed
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def agent(*tools, **settings):
    return Agent(**{"model": MODEL, "tools": tools, **settings})


def echo(text: str) -> str:
    """Say it back."""
    return text


def search(id="srvtoolu_1"):
    return {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "x"}}


def found(id="srvtoolu_1"):
    return {"type": "web_search_tool_result", "tool_use_id": id, "content": []}


def results(model):
    return [each.result.text for each in model.transcript.calls]


def bodies(model):
    return [request.body for request in model.transcript.requests]


def blocks_in(body, kind):
    return [b for message in body["messages"] for b in message["content"] if b["type"] == kind]
