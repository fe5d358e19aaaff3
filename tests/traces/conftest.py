from tests.team.conftest import toolhop

__all__ = ["toolhop"]
