"""What the Messages API refuses. Each module holds some rules and the checks that apply them."""

from loopfakes.protocols.anthropic.rules import (
    caching,
    content,
    json_schemas,
    pairing,
    parameters,
    placement,
    returned_thinking,
    server_tools,
    shapes,
    thinking,
    threads,
    tools,
)
from loopfakes.protocols.anthropic.rules.order import violations
from loopfakes.rules import Rule

__all__ = ["RULES", "violations"]

RULES = tuple(
    value
    for module in (
        pairing,
        server_tools,
        content,
        placement,
        returned_thinking,
        thinking,
        tools,
        json_schemas,
        caching,
        shapes,
        parameters,
        threads,
    )
    for value in vars(module).values()
    if isinstance(value, Rule)
)
