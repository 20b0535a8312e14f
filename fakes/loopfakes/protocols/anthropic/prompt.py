"""A request with its whole conversation, as the rules, the cache and the renderer read it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from loopfakes.protocols.anthropic import tokens
from loopfakes.protocols.anthropic.entries import SERVER, Entry
from loopfakes.protocols.anthropic.models import Model
from loopfakes.protocols.anthropic.parts import Part
from loopfakes.protocols.anthropic.toolbox import Toolbox, toolbox
from loopfakes.protocols.lenient import as_integer, as_list, as_object, as_text, type_of
from loopfakes.wire import Json, JsonObject

FIRST_API_VERSION = "2023-06-01"
SECOND_API_VERSION = "2026-10-21"


@dataclass(eq=False)
class Prompt:
    body: JsonObject  # as sent
    counting: bool  # it asks for a token count, not for a reply
    api_version: str
    betas: frozenset[str]
    model: Model
    tools: Toolbox
    system: Entry
    entries: list[Entry]  # with those that a thread holds
    sent_bytes: int  # likewise
    inherited: int = 0  # how many of the entries came from a thread

    @cached_property
    def traits(self) -> frozenset[str]:
        """What any of the messages holds."""
        return frozenset().union(*{entry.traits for entry in self.entries})

    @cached_property
    def input_tokens(self) -> int:
        return round(self.tokens_before_message(len(self.entries))) + tokens.PER_REQUEST

    @property
    def tool_preamble_tokens(self) -> float:
        return tokens.tool_preamble(self.model) if self.tools.parts else 0

    @property
    def tokens_before_system(self) -> float:
        count = self.tool_preamble_tokens + self.tools.size.tokens(self.model)
        if self.output_schema is not None:
            size = tokens.Size(tokens.json_length(self.output_schema), tokens.WITH_FORMAT)
            count += size.tokens(self.model)
        return count

    def tokens_before_message(self, index: int) -> float:
        shown = [self.system, *self.entries[self.first_shown : index]]
        characters = sum([entry.characters for entry in shown])
        overhead = sum([entry.overhead for entry in shown])
        if self.thinking_type == "enabled":
            overhead += tokens.WITH_ENABLED_THINKING
        if self.forces_tool and not self.model.until(4, 4):
            overhead += tokens.WITH_FORCED_TOOL
        return self.tokens_before_system + tokens.Size(characters, overhead).tokens(self.model)

    @cached_property
    def tool_changes(self) -> list[tuple[str, JsonObject]]:
        """What system messages and summaries add to the tools or remove: a block type, a tool."""
        if self.traits.isdisjoint(("tool_addition", "tool_removal", "compaction")):
            return []
        blocks = [
            block
            for entry in self.entries
            for part in entry.parts
            for block in (part.raw, *as_list(part.raw.get("tool_changes")))
            if type_of(block) in ("tool_addition", "tool_removal")
        ]
        return [(block["type"], as_object(block.get("tool"))) for block in blocks]

    @cached_property
    def tool_types(self) -> dict[str, str]:
        """The type of each tool that the request defines anywhere, by name."""
        if not self.tool_changes:
            return self.tools.types
        added = toolbox([tool.get("definition") for _, tool in self.tool_changes])
        return self.tools.types | added.types

    @cached_property
    def waiting_server_calls(self) -> list[tuple[int, Part]]:
        """Those with no result, each with the index of its message."""
        placed = self.parts_of_entries_with(SERVER)
        answered = {part.id for _, _, part in placed if part.is_server_result}
        return [(at, p) for at, _, p in placed if p.is_server_call and p.id not in answered]

    def parts_of_entries_with(self, trait: str) -> list[tuple[int, int, Part]]:
        """Each with the index of its message and its position there."""
        if trait not in self.traits:
            return []
        return [
            (index, position, part)
            for index, entry in enumerate(self.entries)
            if trait in entry.traits
            for position, part in enumerate(entry.parts)
        ]

    @cached_property
    def first_shown(self) -> int:
        """The model sees no message before the latest summary."""
        if "compaction" not in self.traits:
            return 0
        summaries = [
            index
            for index, entry in enumerate(self.entries)
            if any(part.type == "compaction" and part.raw.get("content") for part in entry.parts)
        ]
        return max(summaries, default=0)

    @cached_property
    def thinking_type(self) -> str:
        """As sent: empty if the request leaves it to the model."""
        return type_of(self.body.get("thinking"))

    @property
    def thinks(self) -> bool:
        return (self.thinking_type or self.model.default_thinking) != "disabled"

    @cached_property
    def tool_choice(self) -> str:
        return type_of(self.body.get("tool_choice"))

    @property
    def forces_tool(self) -> bool:
        return self.tool_choice in ("any", "tool")

    @cached_property
    def max_tokens(self) -> int | None:
        return as_integer(self.body.get("max_tokens"))

    @property
    def effort(self) -> str:
        return as_text(self.setting("output_config", "effort"))

    @cached_property
    def output_schema(self) -> JsonObject | None:
        output_format = self.setting("output_config", "format") or self.body.get("output_format")
        schema = as_object(output_format).get("schema")
        return schema if isinstance(schema, dict) else None

    @property
    def resumable(self) -> bool:
        return type_of(self.body.get("resumption")) == "enabled"

    def setting(self, field: str, key: str) -> Json:
        return as_object(self.body.get(field)).get(key)

    def has_beta(self, name: str) -> bool:
        """Whether any dated version of that beta is on."""
        return any(beta.startswith(name) for beta in self.betas)

    def path(self, index: int) -> str:
        """Where an entry stands in the request as sent, or else in its thread."""
        if index < self.inherited:
            return f"thread.messages.{index}"
        return f"messages.{index - self.inherited}"
