from pathlib import Path

import pytest


def pytest_itemcollected(item):
    # The reference loop gives the fake no cause even for a warning.
    if item.path.parent == Path(__file__).parent:
        item.add_marker(pytest.mark.filterwarnings("error::loopreplay.LoopWarning"), False)
