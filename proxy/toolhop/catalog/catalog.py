"""Every tool from every source, and the part of them that a request gets."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from toolhop.caller import Caller
from toolhop.catalog.accounts import Account, Listing, PersonalSource
from toolhop.catalog.client_tools import ClientTools
from toolhop.catalog.finder import SharedIndex, ToolFinder
from toolhop.catalog.helpers import HELPER_SOURCE, SEARCH_TOOL, search_tool
from toolhop.catalog.names import prefix_of
from toolhop.catalog.overrides import Overrides
from toolhop.catalog.tool import Tool, ToolSource
from toolhop.catalog.toolset import Toolset, estimate_tokens
from toolhop.config import Config
from toolhop.errors import BadSettings, KeyPath, Problem, SetupError
from toolhop.patterns import ExactName, Lists, Patterns, Reserved, is_glob, matches
from toolhop.spelling import did_you_mean
from toolhop.telemetry.logs import log


class Selection(NamedTuple):
    lists: Lists = ()
    """A tool must match each: the model's, the key's, the groups' and the request's own."""
    shadowed: frozenset[str] = frozenset()
    """Names that the client's own tools have taken."""
    helpers: tuple[Tool, ...] = ()
    """toolhop's own tools, which can be called only if there are others."""


class Catalog:
    """Holds all tools by name, and the toolsets that have been selected from them."""

    def __init__(
        self,
        config: Config,
        sources: Sequence[ToolSource],
        saved: Config | None = None,
        own: Sequence[Listing] = (),
    ) -> None:
        """`saved` is a later config that cannot be applied. What it takes away is left out.

        `own` are a person's tools, which take the place of those that their sources list.
        """
        self.sources = sources
        self.personal_sources = [each for each in sources if isinstance(each, PersonalSource)]
        self._own = {listing.source: listing.tools for listing in own}
        self._with_own = partial(Catalog, config, sources, saved)
        self._personal: LRUCache[tuple[Listing, ...], Catalog] = LRUCache(256)
        self.tools: dict[str, Tool] = {}
        self.listed: dict[str, Tool] = {}
        """The tools as their sources offer them, before the config changes or disables any."""
        self._config = config
        self.overrides = Overrides(config)
        self._saved = saved and Overrides(saved)
        self._name_problems: dict[str, Problem] = {}
        self._by_old_name: dict[str, Tool] = {}
        self._lost_names: dict[str, set[str]] = {}
        """The names that tools would have but for a clash, by the names that they do have."""
        self._toolsets: LRUCache[Hashable, Toolset] = LRUCache(256)
        self.refresh()

    async def start(self) -> None:
        await asyncio.gather(*(source.start(self.refresh) for source in self.sources))
        self.check()

    def check(self) -> None:
        """Once the sources have started, check that the config's names for them make sense."""
        self.refresh()
        complete = not (self.personal_sources or any(source.problem for source in self.sources))
        tools = self.listed | self._by_old_name
        problems = [
            *self._unmatched(),
            *self._unused_credentials(),
            *self._name_problems.values(),
            *self.overrides.glob_problems(self.listed.values()),
            *self.overrides.argument_problems(tools.values(), complete),
        ]
        if problems:
            raise BadSettings([*dict(problems).items()])  # One for each place.

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for source in self.sources))

    def refresh(self) -> None:
        """Take in what the sources offer now. Turns in progress keep their toolsets."""
        listed: dict[str, Tool] = {}
        asking: list[str] = []
        wanted_names: dict[str, tuple[str, ...]] = {}
        for source in self.sources:
            for tool in self._own.get(source.name, source.tools):
                wanted = tool.name
                if wanted in listed or wanted.startswith(f"{HELPER_SOURCE}_"):
                    tool = _renamed(tool, source, listed.get(wanted))
                    asking += [tool.name] if matches(self._config.confirm, wanted) else []
                listed[tool.name] = tool
                wanted_names[tool.name] = wanted, ExactName(tool.short_name)
        asking += [n for n, t in listed.items() if t.short_name in self._config.confirm]
        self._drop_taken_short_names(listed)
        self._find_name_problems(listed)
        tools = {
            name: changed
            for name, tool in listed.items()
            if (changed := self.overrides.apply(tool, rename=name not in self._name_problems))
        }
        # `confirm` and `overrides` hold for all tools that share a short name, and rights for none.
        for name in tools.keys() & _sharing_a_short_name(listed):
            own = name if tools[name].name == listed[name].short_name else tools[name].name
            tools[name] = replace(tools[name], name=own, short_name="", original=listed[name])
        for name in tools.keys() & asking:
            tools[name] = replace(tools[name], confirm=True, original=listed[name])
        if saved := self._saved:
            seconds = self._config.limits.tool_seconds
            tools = {name: t for name in tools if (t := saved.restrict(tools[name], seconds))}
        self.listed, self._by_old_name = listed, tools
        self.tools = {tool.name: tool for tool in tools.values()}
        self._lost_names = {}
        for name, tool in tools.items():
            new_name = self.overrides.merged(tool.source, name).name or ""
            if lost := {*wanted_names[name], new_name} - {*tool.names, ""}:
                self._lost_names |= {name: lost, tool.name: lost}
        self._index = SharedIndex([*self.tools.values()])
        self._toolsets.clear()
        self._personal.clear()

    async def of(self, caller: Caller) -> "Catalog":
        """Return the catalog with the tools of the caller's own accounts."""
        if not (self.personal_sources and (account := Account.of(caller))):
            return self
        found = await asyncio.gather(*(s.listing_for(account) for s in self.personal_sources))
        if not (own := tuple(filter(None, found))):
            return self
        if own not in self._personal:
            self._personal[own] = self._with_own(own)
        return self._personal[own]

    def restrict(self, tool: Tool) -> Tool | None:
        """Return a tool from an earlier catalog, less whatever this one does not allow."""
        seconds = self._config.limits.tool_seconds
        allowed = self.overrides.restrict(tool, seconds)
        if allowed and self._saved:
            allowed = self._saved.restrict(allowed, seconds)
        now = self._by_old_name.get(tool.listed.name)
        if allowed and now and now.confirm and not allowed.confirm:  # Its source may ask for that.
            return replace(allowed, confirm=True, original=tool.listed)
        return allowed

    def names_of(self, source: str, name: str) -> tuple[str, ...]:
        """Return what lists can match a tool by, even while it is down. A disabled one has none."""
        tool = self.tools.get(name) or self._by_old_name.get(name)
        if tool and tool.source == source:
            return tool.names
        entry = self.overrides.merged(source, name)
        is_disabled = entry.disabled or (name in self.listed and self.listed[name].source == source)
        return () if is_disabled else (entry.name or name, name, source)

    def allows(self, lists: Lists, source: str, name: str) -> bool:
        """Whether every list allows a tool. One that lost a name in a clash stays reserved."""
        names, lost = self.names_of(source, name), self._lost_names.get(name, ())
        if (tool := self.tools.get(name)) and tool.stands_for:
            return all(matches(each, *names) or _may_match(each, tool.stands_for) for each in lists)
        return bool(names) and all(
            matches(each, *names)
            and (not lost or not isinstance(each, Reserved) or matches(each, *names, *lost))
            for each in lists
        )

    def possible_tools(self, patterns: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield each tool's source and its name before any rename.

        Where a source's tools are not all known, the patterns that may match some stand for them.
        """
        yield from ((tool.source, tool.listed.name) for tool in self.tools.values())
        for source in self.sources:
            if source.problem or source in self.personal_sources:
                for pattern in patterns:
                    if pattern == source.name or _may_match((pattern,), prefix_of(source.name)):
                        yield source.name, pattern

    def _drop_taken_short_names(self, listed: dict[str, Tool]) -> None:
        new_names = (entry.name for entry in self._config.overrides.values())
        taken = {*listed, *(source.name for source in self.sources), *new_names}
        for name, tool in listed.items():
            if tool.short_name in taken or tool.short_name.startswith(f"{HELPER_SOURCE}_"):
                listed[name] = replace(tool, short_name="")

    def _find_name_problems(self, listed: dict[str, Tool]) -> None:
        """`check` refuses a clash, but a server can cause one later by listing another tool."""
        sources = [source.name for source in self.sources]
        problems = self.overrides.name_problems(listed.values(), sources)
        for name in problems.keys() - self._name_problems.keys():
            log.warning("rename_skipped", problem=problems[name][1])
        self._name_problems = problems

    def select(self, selection: Selection = Selection()) -> Toolset:  # noqa: B008
        key = selection.lists, selection.helpers, hash(selection.shadowed)  # Those can be large.
        toolset = self._toolsets.get(key)
        if toolset is None:
            toolset = self._toolsets[key] = self._build(selection)
        return toolset

    def _build(self, selection: Selection) -> Toolset:
        sources, lists = {source.name for source in self.sources}, selection.lists

        def permits(source: str, name: str) -> bool:
            if source == HELPER_SOURCE and name.startswith(f"{HELPER_SOURCE}_"):
                return bool(tools)
            return source in sources and self.allows(lists, source, name)

        tools = {
            name: tool
            for name, tool in self.tools.items()
            if name not in selection.shadowed and permits(tool.source, name)
        }
        offered, finder = list(tools.values()), None
        theirs, spare = ClientTools(selection.shadowed), self._config.limits.tool_tokens
        displaced = {name for name in tools if theirs.displace(name)}
        hidden = tools if spare < estimate_tokens(offered) else displaced
        offered = [
            t
            for t in offered  # No search could tell what a stand-in's tools are good for.
            if t.name not in hidden or t.stands_for or matches(self._config.pinned, *t.names)
        ]
        if len(offered) < len(tools):
            room = spare - estimate_tokens(offered)
            finder = ToolFinder(self._index, tools, room, theirs if displaced else None)
            others = dict.fromkeys(tool.source for tool in tools.values() if tool not in offered)
            # Beside a client's tools the search draws wrong calls, and the words that call for a
            # default tool are well known. So it is offered there only if the owner has added tools.
            is_needless = displaced and others.keys() <= {*Config.model_fields["tools"].default}
            if SEARCH_TOOL not in selection.shadowed and not is_needless:
                offered.append(search_tool(finder.search, [*others]))
        helpers = [t for t in selection.helpers if tools and t.name not in selection.shadowed]
        return Toolset(tools, offered, permits, helpers, finder)

    def _unmatched(self) -> Iterator[Problem]:
        config = self._config
        lists: dict[KeyPath, Patterns] = {
            ("confirm",): config.confirm,
            ("unattended",): config.unattended,
            ("pinned",): config.pinned,
            **{("models", name, "tools"): model.tools for name, model in config.models.items()},
            **{("keys", name, "tools"): key.tools for name, key in config.keys.items()},
            **{("groups", name, "tools"): group.tools for name, group in config.groups.items()},
        }
        for place, patterns in lists.items():
            for position, pattern in enumerate(patterns or ()):
                if problem := self.cannot_match(pattern):
                    yield (*place, position), problem
        for key in config.overrides:
            if problem := self.cannot_match(key):
                yield ("overrides", key), problem

    def _unused_credentials(self) -> Iterator[Problem]:
        """Find own settings with a mistyped name, where the shared ones would be used."""
        config = self._config
        remote = {*config.mcp_servers, *config.openapi}
        hooks = (Path(file).stem for file in config.hooks)
        sources = sorted({*(source.name for source in self.sources), *remote, *hooks})
        owners = {
            **{("keys", name): key.settings for name, key in config.keys.items()},
            **{("groups", name): group.settings for name, group in config.groups.items()},
        }
        for owner, own in owners.items():
            for source, settings in own.items():
                place = *owner, "settings", source
                if source not in sources:
                    yield place, f"no source has this name. {did_you_mean(source, sources)}".strip()
                elif any(source == each.name for each in self.personal_sources):
                    yield place, "a server with `login: user` takes only each person's sign-in."
                elif source in remote:
                    known = {"headers", "env"} if source in config.mcp_servers else {"headers"}
                    for field in sorted(settings.keys() - known):
                        yield (
                            (*place, field),
                            f"unknown setting. Known: {', '.join(sorted(known))}.",
                        )

    def cannot_match(self, pattern: str) -> str | None:
        """Say why an entry of a list of tools could never match one."""
        disabled = [name for name, c in self._config.mcp_servers.items() if c.disabled]
        sources = [*dict.fromkeys(source.name for source in self.sources), *disabled]
        new_names = [entry.name for entry in self._config.overrides.values() if entry.name]
        shared = _sharing_a_short_name(self.listed)
        short = (t.short_name for n, t in self.listed.items() if t.short_name and n not in shared)
        known = [*sources, *self.listed, *new_names, *short]
        if pattern == "*" or matches((pattern,), *known):
            return None
        if any(source.problem for source in self.sources if source.kind == "python"):
            return None  # A file whose packages are missing could hold a tool of any name.
        # A remote source may list a matching tool later.
        remote = (s for s in self.sources if s.kind != "python")
        unlisted = [*disabled, *(s.name for s in self.personal_sources)]
        for name in [*unlisted, *(s.name for s in remote if s.problem or is_glob(pattern))]:
            if _may_match((pattern,), prefix_of(name)):
                return None
        hint = f"The sources are: {', '.join(sources)}. {did_you_mean(pattern, known)}"
        return f'"{pattern}" matches no tool or source. {hint}'.strip()


def _may_match(patterns: Patterns | Reserved, prefix: str) -> bool:
    """Whether a list could match a tool of which only the start of the name is known."""
    for pattern in patterns.granted if isinstance(patterns, Reserved) else patterns or ():
        head = re.split(r"[*?[]", pattern)[0]
        if head.startswith(prefix) or (head != pattern and prefix.startswith(head)):
            return True
    return False


def _sharing_a_short_name(tools: dict[str, Tool]) -> set[str]:
    counts = Counter(tool.short_name for tool in tools.values() if tool.short_name)
    return {name for name, tool in tools.items() if counts[tool.short_name] > 1}


def _renamed(tool: Tool, source: ToolSource, existing: Tool | None) -> Tool:
    """Resolve a name clash: a remote tool gets a suffix, and a Python one is an error."""
    if source.kind == "python":
        owner = existing.source if existing else "toolhop itself"
        raise SetupError(
            f'The tool name "{tool.name}" in {source.name} is taken by {owner}. '
            "Rename it, as with @toolhop.tool(name=...), or take one out of `tools`."
        )
    suffix = hashlib.sha256(source.name.encode()).hexdigest()[:6]
    return replace(tool, name=f"{tool.name[:57]}_{suffix}")
