"""OpenAI's Chat Completions API, with its embeddings and models routes."""

from loopfakes.protocols.openai_chat.protocol import OpenAIChat

__all__ = ["OpenAIChat"]
