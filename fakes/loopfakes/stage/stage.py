"""Everything that is patched for a run of scenarios, and one conversation under those patches."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from loopfakes.engine import Engine, Responder
from loopfakes.errors import OFFLINE, Hang, InputError, LoopFailure
from loopfakes.intercept.activation import activate
from loopfakes.intercept.stopping import Brake
from loopfakes.places import calling_place
from loopfakes.protocols.base import Protocol
from loopfakes.stage import waits
from loopfakes.stage.clock import Clock
from loopfakes.stage.crew import Crew
from loopfakes.stage.guard import guard_processes
from loopfakes.stage.keyboard import Keyboard
from loopfakes.stage.leftovers import Leftovers
from loopfakes.stage.player import Player, Scenario
from loopfakes.stage.watchdog import Patience, Watch, Watchdog
from loopfakes.tools.interception import intercept_tools
from loopfakes.tools.stand_ins import StandIns, Toolkit
from loopfakes.wire import Forward, HttpRequest, HttpResponse

_REQUESTS_AFTER_A_FAILURE = 100
_RUNS_OF_A_SPIN = 2000


class _Gate(Engine):
    """Stays active between conversations, so that no thread reaches the network."""

    def __init__(self, crew: Crew) -> None:
        super().__init__(Responder())
        self.current: Engine | None = None
        self._crew = crew

    def handle(
        self, http: HttpRequest, protocol_type: type[Protocol], endpoint: str
    ) -> HttpResponse | Forward:
        engine = self.current
        if engine is None or not self._crew.admit():
            return self.protocol(protocol_type).error(400, "loopreplay: the scenario has ended.")
        return engine.handle(http, protocol_type, endpoint)

    def keep_offline(self, failure: LoopFailure) -> LoopFailure | None:
        engine = self.current
        return engine.keep_offline(failure) if engine and self._crew.admit() else failure


class Stage:
    """Get one from `staged`."""

    def __init__(self, toolkit: Toolkit, stack: ExitStack) -> None:
        self._crew = Crew()
        self._gate = _Gate(self._crew)
        self._tools = StandIns(toolkit, self._crew.admit)
        self._clock = Clock(self._crew, lambda: self._tools.real_runs_open > 0)
        self._watch: Watch | None = None
        self._hang: Hang | None = None
        self._unsafe: InputError | None = None
        self._failed_at: int | None = None
        self.leftovers = Leftovers(self._crew, self._clock)

        self._layer = stack.enter_context(activate(self._gate))
        stack.enter_context(intercept_tools(toolkit.targets, self._tools, self._tools.claims))
        guard_processes(stack, self._before_process)
        self.keyboard = Keyboard(stack)
        watchdog = Watchdog(self._on_tick)
        watchdog.start()
        stack.callback(watchdog.stop)
        self._crew.unseen.add(watchdog.ident)
        waits.install(self._clock, stack)
        self._crew.enlist_new_threads(stack)
        stack.callback(self.leftovers.dismiss)  # while everything else is still in place
        self._player = Player(self._crew, stack)

    def play(self, engine: Engine, scenario: Scenario, patience: Patience) -> None:
        """Fills in the engine's transcript.

        Raises `InputError` if the scenario is not safe, and `LoopFailure` if a script is at fault
        or a request cannot be faked.
        """
        transcript = engine.transcript
        with self._conversation(engine):
            self._watch = Watch(
                self._crew,
                self._clock,
                patience,
                progress=lambda: (transcript.exchange_count, self._tools.real_runs_ended),
                real_work=lambda: self._tools.real_runs_open > 0,
            )
            try:
                outcome = self._player.play(scenario)
            finally:
                self._watch = None
            transcript.outcome = self._hang or outcome
            self.leftovers.settle(hung=self._hang is not None)
        if self._unsafe:
            raise self._unsafe
        if engine.failure and engine.failure.check in ("script", OFFLINE):
            raise engine.failure

    @contextmanager
    def _conversation(self, engine: Engine) -> Iterator[None]:
        self._hang = self._failed_at = None
        self.keyboard.rewind()
        self._crew.note_bystanders()
        self._tools.begin(engine.transcript)
        self._gate.current = engine
        try:
            yield
        finally:
            self._gate.current = None
            self._tools.begin(None)
            self._clock.offset = 0
            self._layer.brake.release()
            self._layer.brake = Brake()

    def _on_tick(self) -> None:
        watch, engine = self._watch, self._gate.current
        if watch is None or engine is None:
            return
        if self._hang is None and (why := self._runaway(engine) or watch.verdict()):
            hang = Hang(why, self._player.place())
            if watch is self._watch:  # it may have ended meanwhile
                self._hang = hang
        if self._hang:
            self._player.interrupt()

    def _runaway(self, engine: Engine) -> str | None:
        transcript = engine.transcript
        if self._unsafe:
            return "it tried to start a process"
        if engine.failure:
            self._failed_at = self._failed_at or transcript.exchange_count
            if transcript.exchange_count > self._failed_at + _REQUESTS_AFTER_A_FAILURE:
                return "it kept sending, whatever it was told"
        runs = transcript.runs
        if len(runs) > _RUNS_OF_A_SPIN and runs[-_RUNS_OF_A_SPIN].turn == transcript.exchange_count:
            return f"it ran tools {_RUNS_OF_A_SPIN:,} times without a request"
        return None

    def _before_process(self, how: str) -> None:
        engine, stray = self._gate.current, threading.current_thread() in self._crew.strays
        replied = engine is not None and bool(engine.transcript.replies)
        if (replied or stray) and not self._tools.real_tool_may_be_running():
            place = calling_place()
            self._unsafe = self._unsafe or InputError(
                f"The loop tried to start a process ({how}){f' at {place}' if place else ''} after "
                "the model had replied, so the run was stopped and nothing was started. Pass the "
                "function that starts it in tools=, to have it stood in for. If it is safe to run "
                "with made-up arguments, name the tool in real_tools=."
            )
            raise self._unsafe


@contextmanager
def staged(toolkit: Toolkit) -> Iterator[Stage]:
    """Whatever happens inside, everything is put back afterwards."""
    with ExitStack() as stack:
        yield Stage(toolkit, stack)
