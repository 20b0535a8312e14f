import pytest

from loopreplay import FakeModel, cassette
from support import run_loop


@pytest.fixture
def record(client, tmp_path, recwarn):
    """Records a scripted conversation, and returns its cassette's path."""

    def record(name, *steps, loop=run_loop, **options):
        path = tmp_path / name
        with FakeModel(*steps), cassette(path):
            loop(client, **options)
        return path

    return record
