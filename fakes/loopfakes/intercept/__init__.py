"""The in-process end of the request path: every HTTP client's model requests reach an engine."""
