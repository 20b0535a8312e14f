"""Telling a loop that objects to made-up arguments from one that declines a tool on purpose."""

from __future__ import annotations

import re

from loopfakes.blocks import Call
from loopfakes.checks.matching import sound_calls
from loopfakes.transcript import Transcript


def objected_to(transcript: Transcript, unrun: set[str]) -> set[str]:
    """Those tools with a sound call whose answer names one of its arguments, or quotes it."""
    calls = (call for call in sound_calls(transcript) if call.name in unrun)
    return {call.name for call in calls if call.result and _mentions(call.result.text, call)}


def _mentions(text: str, call: Call) -> bool:
    names = [*call.args, *(name.replace("_", " ") for name in call.args)]
    values = [str(value) for value in call.args.values() if type(value) in (str, int, float)]
    words = filter(None, (*names, *values))
    return any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.I) for word in words)
