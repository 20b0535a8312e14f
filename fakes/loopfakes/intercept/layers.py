"""The engines that are active in this process. The innermost one gets a request first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from loopfakes.engine import Engine
from loopfakes.intercept.stopping import Brake

# Given the HTTP library, a client's transport and a request that is not for a model, returns the
# transport to use.
OtherTraffic = Callable[[ModuleType, Any, Any], Any]


@dataclass(eq=False, slots=True)
class Layer:
    engine: Engine
    other_traffic: OtherTraffic | None = None
    brake: Brake = field(default_factory=Brake)


class _Active:
    def __init__(self) -> None:
        # Outermost first. It is replaced whole, so reading it needs no lock.
        self.layers: tuple[Layer, ...] = ()
        self.served_origins: frozenset[str] = frozenset()  # fakes that listen in this process

    @property
    def offline(self) -> bool:
        return any(layer.engine.responder.is_offline for layer in self.layers)


active = _Active()
