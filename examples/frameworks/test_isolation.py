import sys

import pytest

from conftest import blocked


@pytest.mark.parametrize(
    "event",
    [("socket.getaddrinfo", "a.invalid", 443), ("socket.connect", None, ("a.invalid", 443))],
)
def test_outside_host_is_blocked_and_noticed(event):
    with pytest.raises(OSError, match="may not reach"):
        sys.audit(*event)  # only the event that a socket would raise first
    assert blocked.pop() == "a.invalid"
