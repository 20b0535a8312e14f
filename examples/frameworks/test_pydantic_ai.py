import asyncio

import pytest
from loopreplay import FakeModel, fuzz
from pydantic_ai import UnexpectedModelBehavior, UsageLimitExceeded

from conversation import ANSWER, QUESTIONS, REFUND, script
from findings import CUT_AFTER_THE_CALL, found_by, known
from pydantic_ai_agent import TOOLS, chat
from shop import Incomplete

GIVES_UP = (Incomplete, UnexpectedModelBehavior, UsageLimitExceeded)
KNOWN = known(
    "no-crash:ToolError@chat",
    "no-cut-call:broken",
    "no-cut-call:cut",
    "no-cut-call:refused",
    "valid-request:text-whitespace",
)
KNOWN["no-cut-call:cut"] = [CUT_AFTER_THE_CALL]  # a call that is itself cut does not run


def scenario():
    return asyncio.run(chat(QUESTIONS))


def test_scripted():
    with FakeModel(*script(REFUND.returns("The card has expired.")), tools=TOOLS) as model:
        assert scenario() == "The card has expired."
    assert "lost" in model.transcript.calls[0].result.text


@pytest.mark.fake_model(*script())  # answers only while recording
@pytest.mark.cassette(tools=TOOLS)
def test_replayed(transcript):
    assert scenario() == ANSWER
    assert transcript.tool_names == ["order_status", "refund"]


def test_fuzzed():
    fuzz(scenario, tools=TOOLS, raises=GIVES_UP, seed=0, skip=KNOWN)


@pytest.mark.parametrize("finding", KNOWN)
def test_known_finding(finding):
    assert found_by(KNOWN[finding], scenario, TOOLS, GIVES_UP) == finding
