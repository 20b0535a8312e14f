import os
from pathlib import Path

import anthropic
import pytest
from hypothesis import settings

from support import need

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def _no_keys_or_modes(monkeypatch):
    """Every test starts as on a machine with no key, and chooses its own record mode."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "LOOPREPLAY_")) or name == "CI":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout."""
    need(SHARED.is_dir(), "the reference data in ../shared is absent")
    return SHARED


@pytest.fixture
def client():
    with anthropic.Anthropic() as client:
        yield client
