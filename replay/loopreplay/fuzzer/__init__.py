"""The fuzzer: plays a scenario against many plans of model behaviour, and shrinks what fails."""

from loopreplay.fuzzer.api import adversaries, fuzz

__all__ = ["adversaries", "fuzz"]
