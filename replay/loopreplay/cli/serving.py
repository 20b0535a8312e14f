"""`loopreplay serve` and `loopreplay run`: the fake on a socket, for programs in any language."""

from __future__ import annotations

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopfakes.errors import LoopFailure, LoopWarning

if TYPE_CHECKING:
    from loopfakes.engine import Engine

_TURNS_KEPT_BY_A_SERVER = 200

Script = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A YAML or JSON list of steps to answer with.")
]
Skip = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="A rule to switch off. May be repeated.")
]


def serve(
    host: Annotated[str, typer.Option(metavar="H", help="The address to bind.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="The port; 0 is any free one.")] = 0,
    script: Script = None,
    skip: Skip = None,
) -> None:
    """Serve the fake model, and print its base URL.

    With no script, every valid request gets a short default reply. Stop it with Ctrl-C or SIGTERM.
    """
    from loopfakes.server import serving

    engine = _engine(script, skip or [], keep=_TURNS_KEPT_BY_A_SERVER)
    stop = threading.Event()
    with _on_signal(lambda _: stop.set()), _warnings_as_lines():
        with serving(engine, host=host, port=port) as url:
            print(url, flush=True)
            while not stop.wait(0.2):  # on Windows, an endless wait would not see Ctrl-C
                pass
        if script and engine.failure:
            print(engine.failure, file=sys.stderr)


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    script: Script = None,
    skip: Skip = None,
) -> None:
    """Run a program with the SDKs' base-URL and key variables pointing at the fake model.

    Exits 1 with the trace if the program broke a rule or the script, or itself failed.
    """
    from loopfakes.server import serving
    from loopreplay.program import start_program

    engine = _engine(script, skip or [], max_requests=200 if script else None)
    try:
        with _warnings_as_lines(), engine.concluding(), serving(engine) as url:
            with start_program(command, url) as program, _on_signal(program.send_signal):
                status = program.wait()
            if status:
                problem = f"{command[0]} exited with status {status}."
                engine.fail(LoopFailure(problem, check="no-crash"))
    except LoopFailure as failure:
        print(failure, file=sys.stderr)
        raise typer.Exit(1) from None


def _engine(
    script: Path | None,
    skip: list[str],
    *,
    keep: int | None = None,
    max_requests: int | None = None,
) -> Engine:
    from loopfakes.default_reply import DefaultReply
    from loopfakes.engine import Engine, Responder
    from loopfakes.script import Script
    from loopfakes.script_file import read_script
    from loopfakes.skipping import skipped
    from loopfakes.transcript import Transcript

    responder: Responder = DefaultReply()
    if script:
        responder = Script()
        responder.extend(read_script(script))
    return Engine(
        responder,
        skip=skipped(skip),
        max_requests=None if "bounded" in skip else max_requests,
        transcript=Transcript(keep=keep),
    )


@contextmanager
def _on_signal(action: Callable[[int], None]) -> Iterator[None]:
    before = {
        number: signal.signal(number, lambda number, _: action(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _warnings_as_lines() -> Iterator[None]:
    """Each rule warns once, so that a server whose stderr nobody reads never blocks on it."""
    shown: set[str] = set()

    def show(message: Warning | str, *details: object, **more: object) -> None:
        rule = str(message).partition(":")[0]
        if rule not in shown:
            shown.add(rule)
            print(f"loopreplay: warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", LoopWarning)
        warnings.showwarning = show
        yield
