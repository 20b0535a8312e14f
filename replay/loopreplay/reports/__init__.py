"""Reading conversations: in the terminal, on a page, side by side, and in bulk."""
