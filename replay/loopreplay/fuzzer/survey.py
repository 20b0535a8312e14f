"""What the loop's requests have allowed so far, which decides what is worth trying on it."""

from __future__ import annotations

from dataclasses import dataclass, field

from loopfakes.conversation import Request
from loopfakes.stage.answers import callable_tools, offered_tools
from loopfakes.tools.stand_ins import Toolkit


@dataclass(slots=True)
class Survey:
    tool_count: int = 0  # the most that one request let the fuzzer call
    offered: dict[str, bool] = field(default_factory=dict)  # whether each tool may be called
    stops: set[str] = field(default_factory=set)
    stand_ins: bool = False
    streams: bool = False
    thinks: bool = False
    parallel_calls: bool = False
    server_tools: bool = False

    def note(self, request: Request, toolkit: Toolkit) -> None:
        tools = callable_tools(request, toolkit)
        self.tool_count = max(self.tool_count, len(tools))
        self.offered |= {tool.name: tool in tools for tool in offered_tools(request)}
        self.stops |= request.latitude.stops
        self.stand_ins |= not all(toolkit.is_real(tool.name) for tool in tools)
        self.streams |= request.stream
        self.thinks |= request.latitude.thinking
        self.parallel_calls |= bool(tools) and request.latitude.parallel_calls
        self.server_tools |= any(tool.server for tool in request.tools)
