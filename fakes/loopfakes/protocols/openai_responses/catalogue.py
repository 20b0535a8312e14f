"""The rules of the Responses API, as users read about them."""

from loopfakes.rules import Rule

CALL_UNANSWERED = Rule(
    "responses-call-unanswered",
    "reject",
    "A `function_call`, in `input` or in the previous response, has no output and is not `async`.",
    "Send one function_call_output for each call, also when the tool fails.",
)
OUTPUT_ORPHAN = Rule(
    "responses-output-orphan",
    "reject",
    "No call, in `input` or in stored history, has the `call_id` of a `function_call_output`.",
    "Send the call before its output, or pass previous_response_id. Use its call_id, not its id.",
)
ITEM_DUPLICATE = Rule(
    "responses-item-duplicate",
    "reject",
    "Two input items share an `id`. It only warns if one of them is in stored history.",
    "Append each item of a response to the input once.",
)
PREVIOUS_UNKNOWN = Rule(
    "responses-previous-unknown",
    "reject",
    "`previous_response_id` names no stored response.",
    "Pass the id of a response from this test that was not made with store=False.",
)
REASONING_ALONE = Rule(
    "responses-reasoning-alone",
    "warn",
    "A reasoning item is sent without the item that followed it.",
    "Send a response's items back as they came, with their ids.",
)
REASONING_DROPPED = Rule(
    "responses-reasoning-dropped",
    "warn",
    "An item keeps its `id`, and the reasoning item that came before it is gone.",
    "Send the reasoning items back too, or leave out the other items' ids.",
)
RESPONSES_RULES = (
    CALL_UNANSWERED,
    OUTPUT_ORPHAN,
    ITEM_DUPLICATE,
    PREVIOUS_UNKNOWN,
    REASONING_ALONE,
    REASONING_DROPPED,
)
