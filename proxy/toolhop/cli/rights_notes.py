"""The lines of `toolhop check` that say who gets which tools."""

from collections.abc import Iterator, Sequence

from toolhop.auth.keyring import Keyring
from toolhop.auth.policy import Policy
from toolhop.catalog.catalog import Catalog, Selection
from toolhop.cli.output import counted
from toolhop.config import Config
from toolhop.patterns import Lists

NAMES_SHOWN = 12


def who_gets_what(
    config: Config, keyring: Keyring, policy: Policy, catalog: Catalog
) -> Iterator[str]:
    """Without groups there is nothing to work out: each key gets the tools that it lists."""
    if not config.groups:
        return

    def tools(lists: Lists) -> list[str]:
        return [*catalog.select(Selection(lists)).tools]

    for_all = tools((policy.groups.tools(()),))
    yield f"open to all: {_listed(for_all)}"
    for name, group in config.groups.items():
        members = [*group.members, *(["whom the provider names"] if config.oidc else [])]
        own = _listed(tools((group.tools,)), "no tools of its own")
        yield f"group {name} ({_listed(members, 'no members')}): {own}"
    for name, key in {**dict(keyring.keys.values()), **config.keys}.items():
        groups, rights = policy.apply(name, key, None)
        within = f", in {', '.join(groups)}" if groups else ""
        more = ", and each person those of their groups" if key.forwards_users else ""
        yield f"key {name}{within}: {counted(len(tools(rights.tools)), 'tool')}{more}"


def _listed(names: Sequence[str], if_none: str = "no tools") -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more if names else if_none
