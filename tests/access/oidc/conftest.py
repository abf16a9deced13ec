import pytest

from tests.access.oidc.fake_provider import fake_provider


@pytest.fixture
async def fake(monkeypatch):
    monkeypatch.setattr("headend.access.oidc.provider._PAUSE_SECONDS", 0.2)
    monkeypatch.setattr("headend.access.oidc.provider._WAIT_SECONDS", 30)  # a busy machine must not fail a test
    async with fake_provider() as fake:
        yield fake
