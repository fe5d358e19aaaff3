"""Who is in which of the config's groups, and what that gives them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from toolhop.caller import OIDC, Person
from toolhop.config import Config, KeyConfig
from toolhop.patterns import Reserved
from toolhop.spelling import did_you_mean

KEY = "key"
EVERYONE = "*"

Place = tuple[str | int, ...]


class Groups:
    """An index from members to their groups, so that a lookup costs the same for any number."""

    def __init__(self, config: Config, stored: Mapping[str, KeyConfig]) -> None:
        """`stored` has the keys that are in the store and not in the config, by name."""
        self._config = config
        self._keys = {**stored, **config.keys}
        self._forwarding = [name for name, key in self._keys.items() if key.forwards_users]
        self._reserved = tuple(tool for group in config.groups.values() for tool in group.tools)
        self._order = {name: position for position, name in enumerate(config.groups)}
        self._index: dict[tuple[str, str], set[str]] = defaultdict(set)
        for name, group in config.groups.items():
            for member in group.members:
                readings = self._readings(member)
                # A key that is stored later must not take a name from those in the config.
                meant = [each for each in readings if self._in_config(*each)] or readings
                if len(meant) == 1:
                    self._index[_normal(*meant[0])].add(name)

    def of(self, key: str, person: Person | None) -> tuple[str, ...]:
        """The groups of a request with this key, in the config's order."""
        if not self._order:
            return ()
        index = self._index
        found = {*index.get((KEY, key), ())}
        if person and person.vouched_by != KEY:
            for id in (person.id, person.email, EVERYONE):
                found.update(index.get(_normal(key, id), ()))
            found.update(name for name in person.groups if name in self._order)
        return tuple(sorted(found, key=self._order.__getitem__))

    def tools(self, groups: Collection[str]) -> Reserved | None:
        """The list that keeps other groups' tools from a member of these."""
        own = tuple(tool for name in groups for tool in self._config.groups[name].tools)
        return Reserved(self._reserved, own) if self._reserved else None

    def problems(self, former_keys: Collection[str]) -> Iterator[tuple[Place, str]]:
        """Find the members that could be several people, or nobody. A revoked key is no error."""
        for name, group in self._config.groups.items():
            for position, member in enumerate(group.members):
                source, _, id = member.partition(":")
                was_a_key = (id if source == KEY else source) in former_keys
                readings = [f"{source}:{id}" for source, id in self._readings(member)]
                place = "groups", name, "members", position
                if len(readings) > 1:
                    choices = " or ".join(f'"{each}"' for each in readings)
                    yield place, f'"{member}" could be several people. Write {choices}.'
                elif not readings and (not was_a_key or (id and source in self._keys)):
                    yield place, self._why_nobody(member)

    def _readings(self, member: str) -> list[tuple[str, str]]:
        """Each way to read an entry of `members`, as who vouches for the person and their id."""
        sources = [*self._forwarding, *([OIDC] if self._config.oidc else [])]
        source, colon, id = member.partition(":")
        if not colon:
            own = [(KEY, member)] if member in self._keys else []
            return [*own, *((source, member) for source in sources)]
        is_known = id in self._keys if source == KEY else source in sources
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


def _normal(source: str, id: str) -> tuple[str, str]:
    """E-mail addresses match in any case. Other ids match exactly."""
    return source, id.lower() if "@" in id and id.isascii() and source != KEY else id
