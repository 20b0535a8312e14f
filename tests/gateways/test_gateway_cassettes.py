"""A cassette records what cannot be faked as plain HTTP, and replays it even inside a fake."""

import asyncio

import anthropic
import pytest

from gateways.senders import CHAT, FROM_THE_SERVICE, every_library
from loopreplay import FakeModel, LoopFailure, cassette
from support import asking, text_of


@every_library
def test_another_provider_is_recorded_and_then_replayed_inside_a_fake(service, tmp_path, send):
    tape = cassette(tmp_path / "a.yaml", include=[service.url])
    with tape:
        assert send(f"{service.url}/api/chat", CHAT, {}) == FROM_THE_SERVICE
    with FakeModel(), tape:
        assert send(f"{service.url}/api/chat", CHAT, {}) == FROM_THE_SERVICE
    assert service.paths == ["/api/chat"]


@every_library
@pytest.mark.parametrize("included", [True, False])
def test_recording_a_fake_sends_nothing_to_another_provider(service, tmp_path, send, included):
    tape = cassette(tmp_path / "a.yaml", include=[service.url] * included)
    with pytest.raises(LoopFailure, match="cannot be faked"), FakeModel(), tape:
        send(f"{service.url}/api/chat", CHAT, {})
    assert service.paths == []


@every_library
def test_tools_http_is_recorded_beside_a_fake(service, tmp_path, send):
    for _ in range(2):
        with FakeModel(), cassette(tmp_path / "a.yaml", include=[service.url]):
            assert send(f"{service.url}/weather", {}, {}) == FROM_THE_SERVICE
    assert service.paths == ["/weather"]


def test_aiohttp_backed_client_is_recorded_once(tmp_path):
    pytest.importorskip("aiohttp")
    pytest.importorskip("anthropic._vendor.httpx_aiohttp")

    async def run(url):
        options = {"base_url": url, "http_client": anthropic.DefaultAioHttpClient()}
        async with anthropic.AsyncAnthropic(**options) as client:
            return text_of(await client.messages.create(**asking()))

    with FakeModel("Hi.").serve() as url:
        for _ in range(2):
            with cassette(tmp_path / "a.yaml", include=[url]):
                assert asyncio.run(run(url)) == "Hi."
