import json

import pytest

from loopreplay import call, reply
from support import ask, cli


def lines_of(result):
    return pytest.LineMatcher([line.strip() for line in result.stdout.splitlines()])


def test_same_conversation_is_no_difference(record):
    steps = call("lookup", a=1, b=2), "Done."
    result = cli("diff", record("a.yaml", *steps), record("b.yaml", *steps))
    assert (result.returncode, result.stdout) == (0, "0 of 1 cassette changed.\n")


def test_diff_names_the_prompt_tools_arguments_answer_and_tokens(record):
    rules = "Follow the rules. " * 30
    old = record("a.yaml", call("lookup", id=1), "Shipped.", system=rules + "Be brief.")
    new = record("b.yaml", call("log"), call("lookup", id=2), "Lost.", system=rules + "Be kind.")
    result = cli("diff", old, new)
    assert result.returncode == 1
    lines_of(result).fnmatch_lines(
        [
            *["system prompt:", "- ...* Be brief.", "+ ...* Be kind."],
            *["tool sequence:", "- lookup", "+ log, lookup"],
            *["arguments of call 2, lookup:", '- {"id": 1}', '+ {"id": 2}'],
            *["answer:", "- Shipped.", "+ Lost."],
            *["requests: 2 -> 3 (+1)", "input tokens: * -> * (+*)"],
        ]
    )


def test_one_added_call_does_not_make_the_later_ones_differ(record):
    later = call("lookup", id=2), call("lookup", id=3), "Done."
    result = cli("diff", record("a.yaml", *later), record("b.yaml", call("lookup", id=1), *later))
    assert "tool sequence" in result.stdout
    assert "arguments" not in result.stdout


def test_folders_are_compared_file_by_file(record, tmp_path):
    for name in ("old/same", "new/same", "old/gone", "new/sub/fresh", "old/changed"):
        record(f"{name}.yaml", "Hi.")
    record("new/changed.yaml", "Ho.")
    result = cli("diff", tmp_path / "old", tmp_path / "new")
    lines_of(result).fnmatch_lines(
        ["changed.yaml", "+ Ho.", "gone.yaml", "removed", "sub?fresh.yaml", "added", "3 of 4 *"]
    )
    assert "same.yaml" not in result.stdout


def test_stats_give_the_distribution(record, tmp_path):
    usage = {"input_tokens": 9, "output_tokens": 1}
    for number, turns in enumerate([1] * 9 + [2] * 9 + [3, 7]):
        calls = [reply(call("lookup"), usage=usage)] * (turns - 1)
        record(f"{number}.yaml", *calls, reply("Done.", usage=usage))
    figures = json.loads(cli("stats", tmp_path, tmp_path / "0.yaml", "--json").stdout)
    histogram = {"1": 9, "2": 9, "3": 1, "7": 1}
    assert figures["turns"] == {
        "median": 2,
        "p95": 3,
        "max": 7,
        "total": 37,
        "histogram": histogram,
    }
    assert figures["tokens"] == {"median": 20, "p95": 30, "max": 70, "total": 370}
    assert (figures["cassettes"], figures["tools"]) == (20, {"lookup": 17})
    lines_of(cli("stats", tmp_path)).re_match_lines(
        [r"turns +2 +3 +7 +37", r"1 +9 #{9}$", r"4 +0$", r"lookup +17 #{17}$"]
    )


def test_request_without_a_system_prompt_adds_nothing_to_the_prompts(record):
    def with_a_side_request(client, system):
        ask(client, system=system)
        ask(client)

    old, new = (record(f"{t}.yaml", "A.", "B.", loop=with_a_side_request, system=t) for t in "xy")
    lines_of(cli("diff", old, new)).fnmatch_lines(["system prompt:", "- x", "+ y"])


def test_diff_sees_a_later_question_and_a_description_that_cost_the_same_tokens(record):
    def follow_up(client, word):
        messages = [
            {"role": "user", "content": "Hi."},
            {"role": "assistant", "content": "Yes?"},
            {"role": "user", "content": word},
        ]
        tool = {"name": "order", "description": word, "input_schema": {"type": "object"}}
        ask(client, messages=messages, tools=[tool])

    old, new = (record(f"{w}.yaml", "Done.", loop=follow_up, word=w) for w in ("Keep", "Drop"))
    lines_of(cli("diff", old, new)).fnmatch_lines(
        ["later messages:", "- Keep", "+ Drop", "tool definitions:", '- *"Keep"*', '+ *"Drop"*']
    )
