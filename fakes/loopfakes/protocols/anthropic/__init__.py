"""Anthropic's Messages API."""

from loopfakes.protocols.anthropic.protocol import AnthropicMessages

__all__ = ["AnthropicMessages"]
