"""A reference agent loop on the Anthropic SDK, to use, to copy, or to compare yours with.

It imports nothing else of loopreplay, so this folder works wherever it is copied to. Start reading
at loop.py.
"""

from .checkpoint import checkpoint_file
from .loop import Agent, Incomplete
from .mcp_client import mcp_tools
from .tools import Tool

__all__ = ["Agent", "Incomplete", "Tool", "checkpoint_file", "mcp_tools"]
