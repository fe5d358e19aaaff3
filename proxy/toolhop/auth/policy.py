"""Works out a caller's rights from their key and their groups."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from toolhop.auth.groups import Groups
from toolhop.auth.limits import highest_limits, is_limited, lowest_limits
from toolhop.caller import Person, Rights
from toolhop.config import Config, KeyConfig
from toolhop.patterns import Reserved

MOST_CACHED = 4096

Names = tuple[str, ...]
Settings = Mapping[str, Mapping[str, Any]]


class Policy:
    """Holds the rights for each combination of a key and groups that has made a request."""

    def __init__(
        self,
        config: Config,
        stored: Mapping[str, KeyConfig],
        saved: Config | None = None,
        lenient: bool = False,
    ) -> None:
        """`saved` is a later config that cannot be applied. A caller gets what both give.

        So its members can be read leniently: a name that it makes ambiguous keeps its meaning.
        """
        self.groups = Groups(config, stored, lenient)
        self._config = config
        self._saved = saved and Policy(saved, stored, lenient=True)
        self._rights: dict[tuple[str, bool, Names], Rights] = {}

    def apply(self, name: str, key: KeyConfig, person: Person | None) -> tuple[Names, Rights]:
        """Return the groups and the rights of a request with this key."""
        groups = self.groups.of(name, person)
        case = name, key.forwards_users and person is not None, groups
        if not (rights := self._rights.get(case)):
            if len(self._rights) >= MOST_CACHED:
                self._rights.clear()
            rights = self._rights[case] = self._combine(key, *case[1:])
        if not self._saved:
            return groups, rights
        later_groups, later = self._saved.apply(name, key, person)
        tools = *rights.tools, *later.tools[1:], changed_sources(rights.settings, later.settings)
        limits = rights.limits or later.limits
        if limits and later.limits:
            limits = limits.model_copy(update=lowest_limits(limits, later.limits))
        is_pending = {*groups} != {*later_groups}
        groups = tuple(group for group in groups if group in later_groups)
        return groups, replace(rights, tools=tools, limits=limits, groups_pending=is_pending)

    def _combine(self, key: KeyConfig, is_forwarded: bool, names: Names) -> Rights:
        groups = [self._config.groups[name] for name in names]
        limits = key.model_copy(update=lowest_limits(key, highest_limits(groups)))
        # The settings that are for the fewest people come last, and win.
        layers = [group.settings for group in groups]
        layers.insert(0 if is_forwarded else len(layers), key.settings)
        return Rights(
            tools=(key.tools, self.groups.tools(names)),
            models=key.models,
            admin=key.admin and not is_forwarded,
            limits=limits if is_limited(limits) else None,
            settings=_merged(layers),
            forwards_users=key.forwards_users,
        )


def changed_sources(old: Settings, new: Settings) -> Reserved | None:
    """A list without the sources whose settings differ, since the new ones may allow less."""
    changed = tuple(source for source in {**old, **new} if old.get(source) != new.get(source))
    return Reserved(changed, ()) if changed else None


def _merged(layers: Iterable[Settings]) -> Settings:
    merged: dict[str, Mapping[str, Any]] = {}
    for layer in layers:
        for source, settings in layer.items():
            merged[source] = {**merged.get(source, {}), **settings}
    return merged
