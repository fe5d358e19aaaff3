import pytest

from tests.accounts.notes import serving
from tests.accounts.people import Person, team


@pytest.fixture
async def notes():
    async with serving() as server:
        yield server


@pytest.fixture
async def proxy(notes, start):
    return await start(**team(notes))


@pytest.fixture
def ann(proxy, upstream):
    return Person("ann", proxy, upstream)


@pytest.fixture
def bob(proxy, upstream):
    return Person("bob", proxy, upstream)
