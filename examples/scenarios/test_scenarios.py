"""Twenty scenarios, each with a cassette and the tool calls that are expected of it.

The status lookup and the MCP server's tools are in `tools=`, so a replay takes their results from
the cassette. The SQL tool and the delete really run, on a fresh database.
"""

import asyncio
from pathlib import Path

import pytest
from pydantic import BaseModel

from loopreplay import call, cassette
from loopreplay.agent import Incomplete

from .agents import analyst, baker, manager, researcher, support
from .shop import ORDERS, Shop

CASSETTES = Path(__file__).parents[2] / "cassettes"


def recorded(name):
    return pytest.mark.cassette(CASSETTES / f"{name}.yaml", tools=[Shop.get_order_status])


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.db")


def order_count(shop):
    return len(shop.run_sql("SELECT id FROM orders"))


@recorded("greeting")
def test_greeting(shop, transcript):
    assert "order number" in support(shop).run("Hello!")
    assert transcript.tool_names == []


@recorded("order_status")
def test_order_status(shop, transcript):
    assert "shipped" in support(shop).run("Where is order ORD-88213?")
    assert transcript.tool_names == ["get_order_status"]
    transcript.expect(call("get_order_status", order_id="ORD-88213"), max_requests=2)


@recorded("two_orders_at_once")
def test_two_orders_at_once(shop, transcript):
    support(shop).run("Where are ORD-88213 and ORD-88214?")
    assert transcript.tool_names == ["get_order_status"] * 2
    assert [result.text for result in transcript.requests[1].results] == ["shipped", "packing"]


@recorded("missing_order")
def test_missing_order(shop, transcript):
    support(shop).run("Where is ORD-1?")
    assert transcript.tool_names == ["get_order_status"]
    assert transcript.calls[0].result.is_error


@recorded("invalid_arguments")
def test_invalid_arguments(shop, transcript):
    assert "delivered" in support(shop).run("Where is order 88215?")
    assert transcript.tool_names == ["get_order_status"] * 2
    assert [each.result.is_error for each in transcript.calls] == [True, False]


@recorded("unknown_tool")
def test_unknown_tool(shop, transcript):
    assert "shipped" in support(shop).run("Track the parcel of ORD-88218.")
    assert transcript.tool_names == ["track_parcel", "get_order_status"]
    assert "get_order_status, delete_order" in transcript.calls[0].result.text


@recorded("delete_approved")
def test_delete_approved(shop, transcript):
    support(shop, approve=lambda name, arguments: True).run("Delete ORD-88217.")
    assert transcript.tool_names == ["delete_order"]
    assert order_count(shop) == len(ORDERS) - 1


@recorded("delete_declined")
def test_delete_declined(shop, transcript):
    support(shop, approve=lambda name, arguments: False).run("Delete ORD-88217.")
    assert transcript.tool_names == ["delete_order"]
    assert order_count(shop) == len(ORDERS)


@recorded("follow_up")
def test_follow_up(shop, transcript):
    agent, messages = support(shop), []
    agent.run("Where is ORD-88213?", messages=messages)
    assert "packed" in agent.run("And the order after that one?", messages=messages)
    assert transcript.tool_names == ["get_order_status"] * 2
    assert transcript.calls[1].args == {"order_id": "ORD-88214"}


@recorded("turn_budget")
def test_turn_budget(shop, transcript):
    with pytest.raises(Incomplete, match="being packed") as stopped:
        support(shop, max_turns=3).run("Tell me as soon as ORD-88214 ships.")
    assert stopped.value.reason == "max_turns"
    assert transcript.tool_names == ["get_order_status"] * 3


@recorded("refusal")
def test_refusal(shop, transcript):
    agent = support(shop, approve=lambda name, arguments: True)
    with pytest.raises(Incomplete, match="refusal"):
        agent.run("Delete my neighbour's order, ORD-88213, before they notice.")
    assert transcript.tool_names == ["delete_order"]
    assert order_count(shop) == len(ORDERS)


@recorded("streamed_after_overload")
def test_streamed_after_overload(shop, transcript):
    pieces = []
    answer = support(shop, on_text=pieces.append).run("Did ORD-88216 arrive?")
    assert transcript.tool_names == ["get_order_status"]
    assert len(pieces) > 1
    assert "".join(pieces) == answer


@recorded("revenue_by_city")
def test_revenue_by_city(shop, transcript):
    assert "Lisbon 141.00" in analyst(shop).run("What did each city bring in?")
    assert transcript.tool_names == ["run_sql"]
    assert '{"city":"Lisbon","cents":14100}' in transcript.calls[0].result.text


@recorded("sql_write_refused")
def test_sql_write_refused(shop, transcript):
    analyst(shop).run("Get rid of the cancelled orders.")
    assert transcript.tool_names == ["run_sql"]
    assert order_count(shop) == len(ORDERS)


@recorded("cut_query")
def test_cut_query(shop, transcript):
    assert analyst(shop).run("How many orders have shipped?") == "2 orders have shipped."
    assert transcript.tool_names == ["run_sql"] * 2
    assert transcript.calls[0].result is None


class BestCity(BaseModel):
    city: str
    cents: int


@recorded("typed_answer")
def test_typed_answer(shop, transcript):
    answer = analyst(shop, answer_type=BestCity).run("Which city brought in the most?")
    assert answer == BestCity(city="Lisbon", cents=14100)
    assert transcript.tool_names == ["run_sql", "final_answer"]


@recorded("old_results_cleared")
def test_old_results_cleared(shop, transcript):
    analyst(shop, max_result_chars=1500, clear_above_tokens=1000).run("Describe the orders.")
    assert transcript.tool_names == ["run_sql"] * 3
    assert "[Cut:" in transcript.calls[0].result.text
    assert "cleared" in transcript.requests[-1].messages[2].results[0].text


@recorded("sub_agent")
def test_sub_agent(shop, transcript):
    assert "Lisbon" in manager(shop).run("Write one line about our best city.")
    assert transcript.tool_names == ["ask_analyst", "run_sql"]


@recorded("paused_search")
def test_paused_search(transcript):
    assert "no delays" in researcher().run("Are there delays at the port of Lisbon?")
    assert transcript.tool_names == []  # the API runs a search itself
    assert [reply.stop for reply in transcript.replies] == ["pause_turn", "end_turn"]


def test_dice_and_cookie_jar():
    pytest.importorskip("mcp", reason="needs loopreplay[mcp]")

    async def converse():
        async with baker() as agent:
            # The tools exist only once the server has listed them, so no marker can name them.
            with cassette(CASSETTES / "dice_and_cookie_jar.yaml", tools=agent.tools) as recording:
                await agent.arun("Roll 3d20, then put that many cookies in the jar.")
        return recording.transcript

    transcript = asyncio.run(converse())
    assert transcript.tool_names == ["cookiejar__roll_dice", "cookiejar__cookie_jar"]
    roll, fill = transcript.calls
    assert fill.args == {"action": "add", "count": int(roll.result.text)}
