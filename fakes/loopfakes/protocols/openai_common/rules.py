"""The rules that hold for both of OpenAI's APIs."""

from __future__ import annotations

from collections.abc import Iterator

from loopfakes.protocols.lenient import as_list, as_object, as_text
from loopfakes.rules import Rule, Violation
from loopfakes.wire import Json, JsonObject

SHAPE = Rule(
    "openai-request-shape",
    "reject",
    "The body is not an object, or its `messages` or `input` cannot be read as such. It only "
    "warns of a call's arguments or output that was not serialized, and of a nameless function.",
    "Send the field in the type that the API documents. Pass a tool's value through json.dumps().",
)
SCHEMA_ROOT = Rule(
    "openai-schema-root",
    "warn",
    "A function's `parameters` is not an object schema, or has a combinator at the top.",
    "Wrap the schema in an object with one property.",
)
STRICT_OPEN_OBJECT = Rule(
    "openai-strict-open-object",
    "reject",
    "With `strict: true`, an object at any depth of a schema lacks `additionalProperties: false`.",
    "Set additionalProperties to false on every object, or switch strict off.",
)
STRICT_OPTIONAL = Rule(
    "openai-strict-optional",
    "reject",
    "With `strict: true`, a property at any depth of a schema is not in `required`.",
    "Require every property and let the optional ones be null, or switch strict off.",
)
TEMPERATURE_RANGE = Rule(
    "openai-temperature-range",
    "reject",
    "`temperature` is outside 0 to 2.",
    "Send a temperature from 0 to 2.",
)
CONTEXT_LENGTH = Rule(
    "openai-context-length",
    "reject",
    "The input is larger than the `context_window` that the test set.",
    "Trim or summarize the history, and send it again.",
    recoverable=True,
)
SHARED_RULES = (
    SHAPE,
    SCHEMA_ROOT,
    STRICT_OPEN_OBJECT,
    STRICT_OPTIONAL,
    TEMPERATURE_RANGE,
    CONTEXT_LENGTH,
)

NOT_AN_OBJECT = Violation(SHAPE, "We could not parse the JSON body of your request as an object.")

_TYPE_NAMES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    bool: "a boolean",
    int: "an integer",
    float: "a decimal",
}
_TOP_LEVEL_COMBINATORS = ("oneOf", "anyOf", "allOf", "enum", "not")
_NAMED_SUBSCHEMAS = ("properties", "$defs", "definitions")
_LISTED_SUBSCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems", "items")


def wrong_type(
    rule: Rule, path: str, expected: str, value: Json, *, doubtful: bool = False
) -> Violation:
    got = _TYPE_NAMES.get(type(value), "null")
    message = f"Invalid type for '{path}': expected {expected}, but got {got} instead."
    return Violation(rule, message, code="invalid_type", param=path, doubtful=doubtful)


def missing(rule: Rule, path: str, *, doubtful: bool = False) -> Violation:
    message = f"Missing required parameter: '{path}'."
    return Violation(
        rule, message, code="missing_required_parameter", param=path, doubtful=doubtful
    )


def empty(rule: Rule, path: str, kind: str) -> Violation:
    """`kind` is "array" or "string"."""
    article = "an" if kind == "array" else "a"
    message = (
        f"Invalid '{path}': empty {kind}. Expected {article} {kind} with minimum length 1, "
        f"but got an empty {kind} instead."
    )
    return Violation(rule, message, code=f"empty_{kind}", param=path)


def temperature_violations(body: JsonObject) -> Iterator[Violation]:
    value = body.get("temperature")
    if not isinstance(value, int | float) or 0 <= value <= 2:
        return
    side, bound, code = (
        ("above maximum", "<= 2", "decimal_above_max_value")
        if value > 2
        else ("below minimum", ">= 0", "decimal_below_min_value")
    )
    message = (
        f"Invalid 'temperature': decimal {side} value. Expected a value {bound}, "
        f"but got {value} instead."
    )
    yield Violation(TEMPERATURE_RANGE, message, code=code, param="temperature")


def function_violations(function: JsonObject, path: str) -> Iterator[Violation]:
    """What is wrong with the definition of a function, which stands at `path`."""
    if function.get("name") is None:  # most often a tool in the other API's format
        yield missing(SHAPE, f"{path}.name", doubtful=True)
    schema = function.get("parameters")
    lead = f"Invalid schema for function '{as_text(function.get('name'))}'"
    code, param = "invalid_function_parameters", f"{path}.parameters"
    if function.get("strict") is True:
        for rule, fault in _strict_faults(schema):
            yield Violation(rule, f"{lead}: {fault}", code=code, param=param)
    root = as_object(schema)
    if schema and (root.get("type") != "object" or root.keys() & _TOP_LEVEL_COMBINATORS):
        banned = "/".join(map(repr, _TOP_LEVEL_COMBINATORS))
        message = f"{lead}: schema must have type 'object' and not have {banned} at the top level."
        yield Violation(SCHEMA_ROOT, message, code=code, param=param)


def format_violations(settings: JsonObject, param: str, code: str | None) -> Iterator[Violation]:
    """A strict output format is held to the same rules as a strict function."""
    if settings.get("strict") is True:
        lead = f"Invalid schema for response_format '{as_text(settings.get('name'))}'"
        for rule, fault in _strict_faults(settings.get("schema")):
            yield Violation(rule, f"{lead}: {fault}", code=code, param=param)


def _strict_faults(schema: Json) -> Iterator[tuple[Rule, str]]:
    for context, node in _object_schemas(schema, ()):
        if node.get("additionalProperties") is not False:
            fault = "'additionalProperties' is required to be supplied and to be false."
            yield STRICT_OPEN_OBJECT, f"In context={context}, {fault}"
        required = set(map(as_text, as_list(node.get("required"))))
        if optional := [key for key in as_object(node.get("properties")) if key not in required]:
            fault = (
                "'required' is required to be supplied and to be an array including every key in "
                f"properties. Missing '{optional[0]}'."
            )
            yield STRICT_OPTIONAL, f"In context={context}, {fault}"


def _object_schemas(
    schema: Json, context: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], JsonObject]]:
    """Follows keywords only: a `default` or an `enum` may hold data that looks like a schema."""
    if not isinstance(schema, dict):
        return
    kind = schema.get("type", "object" if "properties" in schema else None)
    if kind == "object" or "object" in as_list(kind):
        yield context, schema
    for keyword in _NAMED_SUBSCHEMAS:
        for name, inner in as_object(schema.get(keyword)).items():
            yield from _object_schemas(inner, (*context, keyword, name))
    for keyword in _LISTED_SUBSCHEMAS:
        for index, inner in enumerate(as_list(schema.get(keyword))):
            yield from _object_schemas(inner, (*context, keyword, str(index)))
    yield from _object_schemas(schema.get("items"), (*context, "items"))
