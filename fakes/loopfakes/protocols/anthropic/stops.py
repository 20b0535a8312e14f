"""How a reply says why it stopped, and what changes when the request enables `resumption`."""

from __future__ import annotations

from loopfakes.blocks import Call
from loopfakes.drafts import Draft, arguments_text
from loopfakes.protocols.anthropic.settings import Settings
from loopfakes.protocols.entropy import Entropy
from loopfakes.wire import JsonObject

_RESUMED_STOPS = ("max_tokens", "pause_turn", "server_timeout")
_REFUSAL = {"type": "refusal", "category": None, "explanation": None}


def stop_details(stop: str, settings: Settings, entropy: Entropy) -> JsonObject | None:
    if not settings.resumable:
        return _REFUSAL if stop == "refusal" else None
    if stop == "refusal":
        return {**_REFUSAL, "resumption": {"type": "unavailable"}}
    if stop in _RESUMED_STOPS:
        token = {"type": "available", "token": entropy.token("resumption", 64)}
        return {"type": stop, "resumption": token}
    return {"type": stop}


def leaves_out_last_block(draft: Draft, settings: Settings) -> bool:
    """Under `resumption`, a block that ends part-way is not part of `content`."""
    return settings.resumable and draft.partial and not draft.fault and draft.stop in _RESUMED_STOPS


def with_incomplete_content(message: JsonObject, draft: Draft) -> JsonObject:
    *whole, cut = message["content"]
    if isinstance(call := draft.blocks[-1], Call):
        item = {
            "tool_use_id": cut["id"],
            "name": call.name,
            "partial_json": arguments_text(call),
            "caller": cut["caller"],
        }
    else:
        item = {cut["type"]: cut[cut["type"]]}
    incomplete = {"type": f"incomplete_{cut['type']}", **item}
    return {**message, "content": whole, "incomplete_content": [incomplete]}
