"""Who is in which of the config's groups, and what that gives them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from toolhop.caller import OIDC, Person
from toolhop.catalog.catalog import Catalog
from toolhop.config import Config, KeyConfig
from toolhop.errors import Problem
from toolhop.patterns import Reserved
from toolhop.spelling import did_you_mean

KEY = "key"
EVERYONE = "*"

Tools = set[tuple[str, str]]
"""Each is a source and a name."""


class Groups:
    """An index from members to their groups, so that a lookup costs the same for any number."""

    def __init__(
        self, config: Config, stored: Mapping[str, KeyConfig], lenient: bool = False
    ) -> None:
        """`stored` has the store's keys by name.

        A member that could be several people counts for none of them, or for all if `lenient`.
        """
        self._config = config
        self._keys = {**stored, **config.keys}
        self._built_in = (KEY, OIDC) if config.oidc else (KEY,)
        forwarding = (name for name, key in self._keys.items() if key.forwards_users)
        self._sources = [*(n for n in forwarding if n not in self._built_in), *self._built_in[1:]]
        """Who can vouch for people other than a key's own holder."""
        self._reserved = tuple(tool for group in config.groups.values() for tool in group.tools)
        self._order = {name: position for position, name in enumerate(config.groups)}
        self._by_id: dict[tuple[str, str], set[str]] = defaultdict(set)
        """Group names, by who vouches for a member and their id."""
        self._by_email: dict[tuple[str, str], set[str]] = defaultdict(set)
        for name, group in config.groups.items():
            for member in group.members:
                readings = self._readings(member)
                # A key that is stored later must not take a name from those in the config.
                meant = [each for each in readings if self._in_config(*each)] or readings
                for source, id in meant if lenient or len(meant) == 1 else ():
                    vouched_by = source if source in self._built_in else f"{KEY}:{source}"
                    self._by_id[vouched_by, id].add(name)
                    if "@" in id:
                        self._by_email[vouched_by, _lower(id)].add(name)

    def of(self, key: str, person: Person | None) -> tuple[str, ...]:
        """The groups of a request with this key, in the config's order."""
        if not self._order:
            return ()
        found = {*self._by_id.get((KEY, key), ())}
        if person and person.vouched_by != KEY:
            found.update(
                self._by_id.get((person.vouched_by, person.id), ()),
                self._by_id.get((person.vouched_by, EVERYONE), ()),
                self._by_email.get((person.vouched_by, _lower(person.email)), ()),
                self._order.keys() & person.groups,
            )
        return tuple(sorted(found, key=self._order.__getitem__))

    def tools(self, groups: Collection[str]) -> Reserved | None:
        """The list that keeps other groups' tools from a member of these."""
        own = tuple(tool for name in groups for tool in self._config.groups[name].tools)
        return Reserved(self._reserved, own) if self._reserved else None

    def open_and_reserved(self, catalog: Catalog, patterns: Sequence[str]) -> tuple[Tools, Tools]:
        """Split the catalog's possible tools into those that are for everyone, and the rest."""
        tools, lists = {*catalog.possible_tools(patterns)}, (self.tools(()),)
        for_all = {tool for tool in tools if catalog.allows(lists, *tool)}
        return for_all, tools - for_all

    def problems(self, former_keys: Collection[str]) -> Iterator[Problem]:
        """Find the members that could be several people, or nobody. A revoked key is no error."""
        for name, group in self._config.groups.items():
            for position, member in enumerate(group.members):
                source, _, id = member.partition(":")
                was_a_key = (id if source == KEY else source) in former_keys
                readings = self._readings(member)
                place = "groups", name, "members", position
                if EVERYONE in member and EVERYONE not in (member, id):
                    yield place, f'"{member}" has a `*`, which can only stand for a whole id.'
                elif len(readings) > 1:
                    choices = " or ".join(f'"{source}:{id}"' for source, id in readings)
                    yield place, f'"{member}" could be several people. Write {choices}.'
                elif not readings and (not was_a_key or (id and source in self._keys)):
                    yield place, self._why_nobody(member)

    def bare_members(self) -> dict[str, list[str]]:
        """Each member without a prefix, and the entries with one that it could stand for."""
        members = (member for group in self._config.groups.values() for member in group.members)
        return {
            member: [f"{source}:{id}" for source, id in self._readings(member)]
            for member in members
            if ":" not in member
        }

    def _readings(self, member: str) -> list[tuple[str, str]]:
        """Each way to read an entry of `members`, as who vouches for the person and their id."""
        source, colon, id = member.partition(":")
        if not colon:
            own = [(KEY, member)] if member in self._keys else []
            return [*own, *((source, member) for source in self._sources)]
        is_known = id in self._keys if source == KEY else source in self._sources
        return [(source, id)] if id and is_known else []

    def _in_config(self, source: str, id: str) -> bool:
        return source == OIDC or (id if source == KEY else source) in self._config.keys

    def _why_nobody(self, member: str) -> str:
        source, colon, id = member.partition(":")
        if not colon or source == KEY:
            name = id or member
            others = "" if colon else ", and neither `forwards_users` nor `oidc` is set"
            return f'no key is called "{name}"{others}. {did_you_mean(name, self._keys)}'.strip()
        if not id:
            return f'"{member}" has no id after its colon.'
        return (
            f'"{source}" vouches for nobody. Before the colon, write `key`, the name of a key '
            "with `forwards_users`, or `oidc` if that is set."
        )


def _lower(email: str) -> str:
    """Beyond ASCII, `lower` would make different addresses one: the Kelvin sign becomes a k."""
    return email.lower() if email.isascii() else email
