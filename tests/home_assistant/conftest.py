import pytest

from tests.support.home_assistant import FakeHomeAssistant


@pytest.fixture
def hass():
    with FakeHomeAssistant() as server:
        yield server
