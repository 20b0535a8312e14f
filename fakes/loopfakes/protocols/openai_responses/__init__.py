"""OpenAI's Responses API."""

from loopfakes.protocols.openai_responses.protocol import OpenAIResponses

__all__ = ["OpenAIResponses"]
