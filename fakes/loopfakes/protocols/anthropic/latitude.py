"""What a real model would be free to do in answer to a request."""

from __future__ import annotations

from typing import Literal

from loopfakes.conversation import Latitude
from loopfakes.protocols.anthropic.prompt import Prompt
from loopfakes.protocols.lenient import as_list, as_text, type_of

_CHOICES: dict[str, Literal["any", "tool", "none"]] = {"any": "any", "tool": "tool", "none": "none"}


def latitude_of(prompt: Prompt) -> Latitude:
    sequences = tuple(filter(None, map(as_text, as_list(prompt.body.get("stop_sequences")))))
    forced = as_text(prompt.setting("tool_choice", "name")) if prompt.tool_choice == "tool" else ""
    return Latitude(
        tool_choice=_CHOICES.get(prompt.tool_choice, "auto"),
        forced_tool=forced or None,
        parallel_calls=prompt.setting("tool_choice", "disable_parallel_tool_use") is not True,
        thinking=prompt.thinks,
        max_tokens=prompt.max_tokens,
        stop_sequences=sequences,
        output_schema=prompt.output_schema,
        stops=_stops(prompt, bool(sequences)),
    )


def _stops(prompt: Prompt, has_stop_sequences: bool) -> frozenset[str]:
    tools, body = prompt.tools, prompt.body
    possible = {
        "end_turn": True,
        "tool_use": True,  # whether a call is possible is a matter of the tools and tool_choice
        "max_tokens": True,
        "refusal": True,
        "stop_sequence": has_stop_sequences,
        "pause_turn": prompt.tool_choice != "none"
        and (tools.has_server_tool or bool(body.get("mcp_servers"))),
        "schema_enforcement_failed": tools.has_strict_tool or prompt.output_schema is not None,
        "model_context_window_exceeded": not prompt.model.until(4, 4)
        or prompt.has_beta("model-context-window-exceeded"),
        "compaction": bool(body.get("compaction")) or _pauses_after_compaction(prompt),
        "server_timeout": prompt.resumable,
    }
    return frozenset([stop for stop, can_happen in possible.items() if can_happen])


def _pauses_after_compaction(prompt: Prompt) -> bool:
    edits = as_list(prompt.setting("context_management", "edits"))
    return any(
        type_of(edit).startswith("compact_") and edit.get("pause_after_compaction") is True
        for edit in edits
    )
