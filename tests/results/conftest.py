from pathlib import Path

import pytest

from tests.page.conftest import context, page, profile  # noqa: F401
from tests.store.conftest import location, shared_valkey, valkey  # noqa: F401

MAKERS = str(Path(__file__).with_name("makers.py"))


@pytest.fixture
async def proxy(start):
    return await start(tools=[MAKERS, "python"])
