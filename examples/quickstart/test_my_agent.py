"""One test of each kind. The cassette was recorded from a scripted model."""

import pytest
from my_agent import TOOLS, Incomplete, run

from loopreplay import call, forever, fuzz


def test_second_call_uses_the_first_result(fake_model):
    fake_model.script(
        call("roll_dice", sides=20, times=3),
        lambda request: call("cookie_jar", action="add", count=int(request.results[0].text)),
        "Done.",
    )
    assert run("Roll 3d20, then put that many cookies in the jar.") == "Done."
    assert fake_model.transcript.tool_names == ["roll_dice", "cookie_jar"]


def test_budget_ends_a_stuck_model(fake_model):
    fake_model.script(forever(call("get_order_status", order_id="ORD-1")))
    with pytest.raises(Incomplete):
        run("Where is my order?")


@pytest.mark.cassette(tools=TOOLS)
def test_recorded_conversation(transcript):
    run("Where is order ORD-88213?")
    assert transcript.tool_names == ["get_order_status"]


def test_loop_survives_any_model():
    fuzz(lambda: run("Where is my order?"), tools=TOOLS, raises=Incomplete, max_requests=13)
