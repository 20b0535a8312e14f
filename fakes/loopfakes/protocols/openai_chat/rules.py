"""What Chat Completions refuses, in its own words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from loopfakes.conversation import Request
from loopfakes.protocols.lenient import as_list, as_object
from loopfakes.protocols.openai_chat import catalogue
from loopfakes.protocols.openai_common.entries import Entry
from loopfakes.protocols.openai_common.offers import is_reasoning_model
from loopfakes.protocols.openai_common.rules import (
    SHAPE,
    empty,
    function_violations,
    missing,
    wrong_type,
)
from loopfakes.rules import Violation
from loopfakes.wire import Json, JsonObject

_NAME_PATTERN = "^[a-zA-Z0-9_-]+$"
_LONGEST_CALL_ID = 40
_FROM_GPT_5_4 = re.compile(r"gpt-(?:5\.(?:[4-9]|\d\d)|[6-9])")


def messages_violations(messages: Json) -> Iterator[Violation]:
    if messages is None:
        yield missing(SHAPE, "messages")
    elif not isinstance(messages, list):
        yield wrong_type(SHAPE, "messages", "an array of objects", messages)
    elif not messages:
        yield empty(SHAPE, "messages", "array")


def message_violations(message: Json, index: int) -> Iterator[Violation]:
    """What is wrong with one message by itself."""
    path = f"messages[{index}]"
    if not isinstance(message, dict):
        yield wrong_type(SHAPE, path, "an object", message)
        return
    if message.get("tool_calls") == []:
        yield empty(catalogue.TOOL_CALLS_EMPTY, f"{path}.tool_calls", "array")
    for position, call in enumerate(as_list(message.get("tool_calls"))):
        yield from _call_violations(as_object(call), f"{path}.tool_calls[{position}]")

    content = message.get("content")
    if content is None and _needs_content(message):
        words = "Invalid value for 'content': expected a string, got null."
        yield Violation(catalogue.CONTENT_NULL, words, param=f"messages.[{index}].content")
    elif isinstance(content, dict):
        expected = "one of a string or array of objects"
        yield wrong_type(catalogue.CONTENT_TYPE, f"{path}.content", expected, content)
    for position, part in enumerate(as_list(content)):
        if isinstance(part, dict) and "type" not in part:
            yield missing(catalogue.CONTENT_TYPE, f"{path}.content[{position}].type")


def tools_violations(tools: Json) -> Iterator[Violation]:
    for index, tool in enumerate(map(as_object, as_list(tools))):
        path, function = f"tools[{index}].function", tool.get("function")
        if isinstance(function, dict):
            yield from _name_violations(function.get("name"), f"{path}.name")
            yield from function_violations(function, path)
        elif tool.get("type") == "function":  # a tool in the format of the Responses API
            yield missing(SHAPE, path, doubtful=True)


def tool_choice_violations(body: JsonObject) -> Iterator[Violation]:
    if body.get("tool_choice") is not None and not body.get("tools"):
        words = (
            "Invalid value for 'tool_choice': 'tool_choice' is only allowed when 'tools' are "
            "specified."
        )
        yield Violation(catalogue.TOOL_CHOICE_WITHOUT_TOOLS, words, param="tool_choice")


def pairing_violations(entries: Sequence[Entry]) -> Iterator[Violation]:
    """Each run of `tool` messages against the calls of the message before it."""
    answered: dict[str, bool] = {}
    for index, entry in enumerate(entries):
        message = entry.message
        if message is None:
            continue
        if message.results and entry.value["role"] == "tool":
            call_id = message.results[0].call_id
            if answered.get(call_id) is not False:
                yield _misplaced_result(call_id, index, answered)
            if call_id in answered:
                answered[call_id] = True
            continue
        if not all(answered.values()):
            yield _unanswered(answered)
        paired = message.calls and entry.value.get("tool_calls")
        answered = {call.id: False for call in message.calls} if paired else {}
    if not all(answered.values()):
        yield _unanswered(answered)


def model_violations(request: Request) -> Iterator[Violation]:
    body, rule = request.body, catalogue.MODEL_PARAMETER
    if not is_reasoning_model(request.model):
        return
    if body.get("max_tokens") is not None:
        words = (
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
        yield Violation(rule, words, code="unsupported_parameter", param="max_tokens")
    if request.latitude.thinking and body.get("temperature") not in (None, 1):
        words = (
            f"Unsupported value: 'temperature' does not support {body['temperature']} with this "
            "model. Only the default (1) value is supported."
        )
        yield Violation(rule, words, code="unsupported_value", param="temperature")
    has_effort = body.get("reasoning_effort") not in (None, "none")
    if has_effort and body.get("tools") and _FROM_GPT_5_4.search(request.model):
        words = (
            f"Function tools with reasoning_effort are not supported for {request.model} in "
            "/v1/chat/completions. Please use /v1/responses instead."
        )
        yield Violation(rule, words, param="reasoning_effort")


def _needs_content(message: JsonObject) -> bool:
    if message.get("role") == "assistant":
        return not any(message.get(key) for key in ("tool_calls", "function_call", "audio"))
    return message.get("role") in ("user", "tool")


def _call_violations(call: JsonObject, path: str) -> Iterator[Violation]:
    function, call_id = as_object(call.get("function")), call.get("id")
    if function.get("name") == "":
        yield empty(catalogue.CALL_NAME_EMPTY, f"{path}.function.name", "string")
    else:
        yield from _name_violations(function.get("name"), f"{path}.function.name")
    if isinstance(arguments := function.get("arguments"), dict):
        yield wrong_type(SHAPE, f"{path}.function.arguments", "a string", arguments, doubtful=True)
    if isinstance(call_id, str) and len(call_id) > _LONGEST_CALL_ID:
        words = (
            f"Invalid '{path}.id': string too long. Expected a string with maximum length "
            f"{_LONGEST_CALL_ID}, but got a string with length {len(call_id)} instead."
        )
        yield Violation(catalogue.CALL_ID_LONG, words, param=f"{path}.id")


def _name_violations(name: Json, path: str) -> Iterator[Violation]:
    if isinstance(name, str) and not re.fullmatch(_NAME_PATTERN, name):
        words = (
            f"Invalid '{path}': string does not match pattern. Expected a string that matches "
            f"the pattern '{_NAME_PATTERN}'."
        )
        yield Violation(catalogue.NAME_PATTERN, words, code="invalid_value", param=path)


def _misplaced_result(call_id: str, index: int, answered: dict[str, bool]) -> Violation:
    if not answered:
        words = (  # the misspelling is the API's
            "Invalid parameter: messages with role 'tool' must be a response to a preceeding "
            "message with 'tool_calls'."
        )
        return Violation(catalogue.TOOL_ORPHAN, words, param=f"messages.[{index}].role")
    param = f"messages.[{index}].tool_call_id"
    if call_id in answered:
        words = f"Invalid parameter: Duplicate value for 'tool_call_id' of '{call_id}'."
        return Violation(catalogue.TOOL_DUPLICATE, words, param=param)
    words = (
        f"Invalid parameter: 'tool_call_id' of '{call_id}' not found in 'tool_calls' of previous "
        "message."
    )
    return Violation(catalogue.TOOL_ID_UNKNOWN, words, param=param)


def _unanswered(answered: dict[str, bool]) -> Violation:
    words = (
        "An assistant message with 'tool_calls' must be followed by tool messages responding to "
        "each 'tool_call_id'. The following tool_call_ids did not have response messages: "
        + ", ".join(call_id for call_id, done in answered.items() if not done)
    )
    return Violation(catalogue.CALL_UNANSWERED, words, param="messages")
