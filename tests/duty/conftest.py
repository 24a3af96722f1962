import pytest

from tests.support.faults import Faults, SmallDisk


@pytest.fixture
def faults(home, tmp_path):
    return Faults(home, tmp_path)


@pytest.fixture
def disk(home):
    with SmallDisk(home.path) as small:
        yield small
