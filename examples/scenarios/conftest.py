"""Records from a scripted model. Without this file, the same tests record from the live API."""

import pytest

from .scripted_model import SCRIPTS


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.fake_model(*SCRIPTS[item.name.removeprefix("test_")]))
