"""An MCP server over stdio, with dice and a jar of cookies."""

import random
from typing import Literal

from mcp.server import MCPServer

server = MCPServer("cookiejar", log_level="WARNING")
jar = {"cookies": 0}


@server.tool()
def roll_dice(sides: int, times: int = 1) -> int:
    """Roll dice and give their total."""
    return sum(random.randint(1, sides) for _ in range(times))


@server.tool()
def cookie_jar(action: Literal["add", "take"], count: int) -> str:
    """Add cookies to the jar, or take some out."""
    if action == "take" and count > jar["cookies"]:
        return f"The jar holds only {jar['cookies']} cookies, so none were taken."
    jar["cookies"] += count if action == "add" else -count
    return f"The jar holds {jar['cookies']} cookies."


if __name__ == "__main__":
    server.run()
