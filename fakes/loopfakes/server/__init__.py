"""The socket end of the request path."""

from loopfakes.server.listener import serving

__all__ = ["serving"]
