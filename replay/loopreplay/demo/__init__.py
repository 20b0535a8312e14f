"""`loopreplay demo`: an agent with a bug, and a tour that scripts, replays and fuzzes it."""
