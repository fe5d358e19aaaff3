from tests.store.conftest import location, shared_valkey, valkey
from tests.team.conftest import provider, toolhop

__all__ = ["location", "provider", "shared_valkey", "toolhop", "valkey"]
