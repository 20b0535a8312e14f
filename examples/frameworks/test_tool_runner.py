import pytest
from loopreplay import FakeModel, fuzz

from conversation import ANSWER, QUESTIONS, REFUND, script
from shop import Incomplete
from tool_runner_agent import TOOLS, chat

GIVES_UP = Incomplete


def scenario():
    return chat(QUESTIONS)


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
    fuzz(scenario, tools=TOOLS, raises=GIVES_UP, seed=0)
