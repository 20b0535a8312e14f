"""The checks on what the tools did."""

from __future__ import annotations

import json
from collections.abc import Iterator

from loopfakes.blocks import Result
from loopfakes.checks.matching import Asked, Matcher
from loopfakes.checks.verdicts import Breach, NoEvidence, how_unfinished
from loopfakes.tools.run import Run
from loopfakes.tools.tokens import tokens_in
from loopfakes.trace import describe_call
from loopfakes.transcript import Transcript

_BUILT_INS = (type(None), str, bytes, int, float, list, tuple, set, dict)


def no_cut_call(transcript: Transcript) -> None:
    """No call of a cut, refused, paused or broken reply is run."""
    matcher = _matcher(transcript)
    for run in matcher.unasked_runs():
        if unfinished := _unfinished_call(run, matcher, transcript):
            raise Breach(
                f"{_described(run, matcher)} ran, but the reply of turn "
                f"{unfinished.turn} that called it was {how_unfinished(unfinished.reply)}.",
                cause=how_unfinished(unfinished.reply),
                turn=run.turn,
                advice="Run calls only once their reply has ended with a whole stop reason.",
                place=run.place,
            )


def run_once(transcript: Transcript) -> None:
    """Each run of a tool uses up one call, with that call's arguments."""
    matcher = _matcher(transcript)
    for run in matcher.unasked_runs():
        if _unfinished_call(run, matcher, transcript):
            continue
        ran = _described(run, matcher)
        asked = [each for each in matcher.calls_before(run) if each.reply.whole]
        runs = [each for each in matcher.runs if each.name == run.name and each.turn <= run.turn]
        if len(runs) > len(asked):
            cause, problem = "repeated", f"{ran} ran more often than the model called it."
            advice = "Keep a call's result or error, and send that again instead of rerunning it."
        else:
            cause, problem = "arguments", f"{ran} ran, but no open call had these arguments."
            advice = "Give each run the arguments of its own call, and no others."
        raise Breach(problem, cause=cause, turn=run.turn, advice=advice, place=run.place)
    _report_liberties(matcher)


def right_result(transcript: Transcript) -> None:
    """A call's result does not come from the run of another call."""
    matcher = _matcher(transcript)
    asked_by_id = {asked.call.id: asked for asked in matcher.asked}
    by_token: dict[str, list[Run]] = {}
    for run in matcher.runs:
        for token in tokens_in(_written(run)):
            by_token.setdefault(token, []).append(run)

    traced = False
    for number, result in _results_in(transcript):
        if (asked := asked_by_id.get(result.call_id)) is None:
            continue
        for sources in _sources_of(result, asked, by_token, matcher):
            traced = True
            if not any(_may_answer(run, asked, matcher) for run in sources):
                raise Breach(
                    f"in turn {number}, the result of "
                    f"{describe_call(asked.call.name, asked.call.args)} comes from the run of "
                    f"{_described(sources[0], matcher)}.",
                    cause="other-run",
                    turn=number - 1,
                    advice="Pair results with calls by id, not by name or by order of completion.",
                )
    if not traced:
        raise NoEvidence("no tool result could be traced to a run")


def _described(run: Run, matcher: Matcher) -> str:
    """Without what a framework injects, such as its context or its state."""
    calls = matcher.calls_before(run)
    known = {name for asked in calls for name in (*asked.declared, *asked.call.args)}
    return describe_call(run.name, {name: each for name, each in run.args.items() if name in known})


def _matcher(transcript: Transcript) -> Matcher:
    if not transcript.runs:
        raise NoEvidence("none of the tools= ran")
    return Matcher(transcript)


def _unfinished_call(run: Run, matcher: Matcher, transcript: Transcript) -> Asked | None:
    replies = [each.reply for each in transcript.exchanges if each.number <= run.turn]
    latest = next((reply for reply in reversed(replies) if reply and reply.status == 200), None)
    calls = (each for each in matcher.calls_before(run) if each.reply is latest)
    return None if latest is None or latest.whole else next(calls, None)


def _report_liberties(matcher: Matcher) -> None:
    notes = sorted(
        f"runs {taken} unasked" if isinstance(taken, str) else "rewrites {}({}=)".format(*taken)
        for taken in matcher.known_liberties or matcher.liberties
    )
    if notes:
        reason = f"the loop {', '.join(notes)}; the rest was checked"
        raise NoEvidence(reason, lasting=bool(matcher.known_liberties))


def _results_in(transcript: Transcript) -> Iterator[tuple[int, Result]]:
    """Each distinct result, with the turn in which it was first sent."""
    seen_messages: set[int] = set()
    seen: set[Result] = set()
    for exchange in transcript.exchanges:
        for message in exchange.request.messages:
            if id(message) not in seen_messages:
                seen_messages.add(id(message))
                yield from ((exchange.number, each) for each in message.results if each not in seen)
                seen.update(message.results)


def _sources_of(
    result: Result, asked: Asked, by_token: dict[str, list[Run]], matcher: Matcher
) -> list[list[Run]]:
    """For each thing in the result that can be traced, the runs that could have made it."""
    if tokens := tokens_in(result.text):
        return [by_token[token] for token in tokens if token in by_token]
    # Without a token, only a result that is exactly some run's value can be traced.
    makers = [run for run in matcher.runs if result.text in _spellings(run)]
    return [makers] if makers and any(matcher.fits(run, asked) for run in matcher.runs) else []


def _may_answer(run: Run, asked: Asked, matcher: Matcher) -> bool:
    # A tool that is itself an agent may quote what the tools of its own conversation returned.
    delegated = run.turn > asked.turn and not any(
        other.name == asked.call.name and other.stood_in for other in matcher.runs
    )
    return matcher.fits(run, asked) or delegated or run.name in matcher.liberties


def _written(run: Run) -> str:
    return repr(run.value if run.error is None else run.error) if run.stood_in else ""


def _spellings(run: Run) -> list[str]:
    value = run.value
    # Any loop may write such a text. An array or a table cannot be asked whether it is true.
    if value is True or (isinstance(value, _BUILT_INS) and not value) or not str(value).strip():
        return []
    return [str(value), *filter(None, [_as_json(value)])]


def _as_json(value: object) -> str | None:
    try:
        return json.dumps(value)
    except (TypeError, ValueError):
        return None
