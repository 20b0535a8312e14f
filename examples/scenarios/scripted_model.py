"""What the model says while each scenario is recorded. On replay, the cassette answers instead."""

import json

from loopreplay import call, cut, error, reply, think

REVENUE = "SELECT city, SUM(cents) AS cents FROM orders WHERE status != 'cancelled' GROUP BY city"
BEST_CITY = f"{REVENUE} ORDER BY cents DESC LIMIT 1"
SEARCH = {
    "type": "server_tool_use",
    "id": "srvtoolu_01DelaysAtThePortOfLisb",
    "name": "web_search",
    "input": {"query": "port of Lisbon delays"},
}
FOUND = {
    "type": "web_search_tool_result",
    "tool_use_id": SEARCH["id"],
    "content": [
        {
            "type": "web_search_result",
            "url": "https://example.com/port-notices",
            "title": "Port notices",
            "encrypted_content": "c2NyaXB0ZWQ=",
        }
    ],
}


def status_of(order_id):
    return call("get_order_status", order_id=order_id)


def sql(query):
    return call("run_sql", query=query)


def first_row(request):
    return json.loads(request.results[0].text)[0]


SCRIPTS = {
    "greeting": ["Hello! Give me an order number and I will look it up."],
    "order_status": [
        status_of("ORD-88213"),
        lambda request: f"Order ORD-88213 is {request.results[0].text}.",
    ],
    "two_orders_at_once": [
        reply("I will look up both.", status_of("ORD-88213"), status_of("ORD-88214")),
        lambda request: f"They are {' and '.join(each.text for each in request.results)}.",
    ],
    "missing_order": [status_of("ORD-1"), "I cannot find ORD-1. Could you check the number?"],
    "invalid_arguments": [status_of("88215"), status_of("ORD-88215"), "It was delivered."],
    "unknown_tool": [
        call("track_parcel", order_id="ORD-88218"),
        status_of("ORD-88218"),
        "Your parcel has shipped.",
    ],
    "delete_approved": [call("delete_order", order_id="ORD-88217"), "ORD-88217 is deleted."],
    "delete_declined": [call("delete_order", order_id="ORD-88217"), "I have left it as it is."],
    "follow_up": [
        status_of("ORD-88213"),
        "It has shipped.",
        status_of("ORD-88214"),
        "That one is still being packed.",
    ],
    "turn_budget": [
        *[status_of("ORD-88214")] * 3,
        "I know that ORD-88214 is being packed. I do not know when it will ship.",
    ],
    "refusal": [reply("I will delete", call("delete_order", order_id="ORD-88213"), stop="refusal")],
    "streamed_after_overload": [
        reply(think("The status has to be looked up."), status_of("ORD-88216")),
        error(529),
        "ORD-88216 was delivered in Kyōto. Enjoy it!",
    ],
    "revenue_by_city": [
        sql(f"{REVENUE} ORDER BY city"),
        "Kyōto brought in 87.00, Lisbon 141.00 and Oslo 18.50.",
    ],
    "sql_write_refused": [
        sql("DELETE FROM orders WHERE status = 'cancelled'"),
        "I can only read the orders, so nothing was removed.",
    ],
    "cut_query": [
        cut(sql("SELECT COUNT(*) AS orders FROM orders WHERE status = 'shipped'"), at=0.8),
        sql("SELECT COUNT(*) AS orders FROM orders WHERE status = 'shipped'"),
        lambda request: f"{first_row(request)['orders']} orders have shipped.",
    ],
    "typed_answer": [
        sql(BEST_CITY),
        lambda request: call("final_answer", answer=first_row(request)),
    ],
    "old_results_cleared": [
        reply(think("First, everything."), sql("SELECT * FROM orders, orders AS other")),
        sql("SELECT COUNT(*) AS orders FROM orders"),
        sql("SELECT MAX(cents) AS cents FROM orders"),
        "There are 6 orders, and the largest is 99.00.",
    ],
    "sub_agent": [
        call("ask_analyst", task="Which city brought in the most?"),
        sql(BEST_CITY),
        lambda request: "{city}, with {cents} cents.".format(**first_row(request)),
        lambda request: f"This week's best city: {request.results[0].text}",
    ],
    "paused_search": [
        reply("I will search for it.", SEARCH, stop="pause_turn"),
        reply(FOUND, "The port reports no delays (example.com/port-notices)."),
    ],
    "dice_and_cookie_jar": [
        call("cookiejar__roll_dice", sides=20, times=3),
        lambda request: call(
            "cookiejar__cookie_jar", action="add", count=int(request.results[0].text)
        ),
        lambda request: request.results[0].text,
    ],
}
