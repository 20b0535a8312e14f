"""One script for all the frameworks. The cassettes were recorded from it, not from a live model."""

from loopreplay import call

QUESTIONS = ["Where is order A-17?", "Then refund it, please."]
REFUND = call("refund", order_id="A-17", amount=25)
ANSWER = "Refunded 25 for A-17."


def script(refund=REFUND):
    return [
        call("order_status", order_id="A-17"),
        "It is lost.",
        refund,
        lambda request: request.results[0].text,
    ]
