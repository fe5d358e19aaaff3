"""Applies what the config says about single tools: `overrides`, `confirm` and pasted MCP fields."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import msgspec

from toolhop.api import ToolError
from toolhop.catalog.arguments import mend_values
from toolhop.catalog.call import Call, Handler, Outcome
from toolhop.catalog.helpers import HELPER_SOURCE
from toolhop.catalog.schemas import UnusableSchema
from toolhop.catalog.tool import Tool
from toolhop.catalog.validation import validator
from toolhop.config import Config, OverrideConfig
from toolhop.config.placeholders import fields_in
from toolhop.errors import Problem
from toolhop.json_data import Json
from toolhop.patterns import ExactName, is_glob, matches
from toolhop.spelling import did_you_mean

_NO_CHANGE = OverrideConfig.model_construct()
_SHARED_KEYWORDS = {"$schema", "$defs", "definitions"}
_FLAT_KEYWORDS = {"type", "properties", "required", "additionalProperties", "title", "description"}
_FLAT_KEYWORDS |= _SHARED_KEYWORDS
"""A schema with only these at its top names its parameters in `properties` and `required` alone."""


class Overrides:
    """One config's changes to tools."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._positions = {key: position for position, key in enumerate(config.overrides)}
        self._globs = [key for key in config.overrides if is_glob(key)]

    def keys_for(self, source: str, name: str, short_name: str = "") -> list[str]:
        """Return the entries for a tool, in order. They may know it by its new name too."""
        keys = self._matching(source, name, ExactName(short_name))
        if new_names := [new for key in keys if (new := self._config.overrides[key].name)]:
            return self._matching(source, name, ExactName(short_name), new_names[-1])
        return keys

    def merged(self, source: str, name: str, short_name: str = "") -> OverrideConfig:
        """Return the entries for a tool as one, in which a later value replaces an earlier one."""
        values: Json = {}
        arguments: Json = {}
        for key in self.keys_for(source, name, short_name):
            entry = self._config.overrides[key]
            values |= {field: value for field, value in entry if value is not None}
            arguments |= entry.arguments
        return _NO_CHANGE.model_copy(update=values | {"arguments": arguments})

    def apply(self, tool: Tool, *, rename: bool = True) -> Tool | None:
        """Return the tool as this config has it, or None if it is disabled."""
        tool = tool.listed
        entry = self.merged(tool.source, tool.name, tool.short_name)
        changes = self._pasted(tool) | {key: value for key, value in entry if value is not None}
        if changes.pop("disabled", False):
            return None
        if matches(self._config.confirm, *tool.names, *filter(None, (entry.name, tool.short_name))):
            changes["confirm"] = True
        if not rename:
            changes.pop("name", None)
        del changes["arguments"]
        if note := _original_name(tool, changes.get("name", tool.name), entry):
            changes["description"] = f"{changes.get('description', tool.description)}\n{note}"
            changes["description"] = changes["description"].lstrip()
        if rename and tool.short_name:
            changes.setdefault("name", tool.short_name)
        if not changes and not entry.arguments:
            return tool
        return _with_fixed(replace(tool, original=tool, **changes), entry.arguments)

    def restrict(self, tool: Tool, default_seconds: float) -> Tool | None:
        """Return a tool from another config, less whatever this config does not allow."""
        own = self.apply(tool)
        if own is None or any(own.fixed.get(name, v) != v for name, v in tool.fixed.items()):
            return None
        changes: Json = {}
        if own.confirm and not tool.confirm:
            changes["confirm"] = True
        if tool.read_only and not own.read_only:
            changes["read_only"] = False
        if (seconds := own.timeout or default_seconds) < (tool.timeout or default_seconds):
            changes["timeout"] = seconds
        if not changes and own.fixed.keys() <= tool.fixed.keys():
            return tool
        return _with_fixed(replace(tool, original=tool.listed, **changes), own.fixed)

    def argument_problems(self, tools: Collection[Tool], complete: bool) -> Iterator[Problem]:
        """Find fixed arguments that fit none of the tools, which include the disabled ones.

        `complete` says that no source is down.
        """
        parameters: dict[str, set[str]] = {}
        for tool in tools:
            properties = tool.listed.parameters.get("properties", {})
            keys = self.keys_for(tool.source, tool.listed.name, tool.listed.short_name)
            for key in keys:
                parameters.setdefault(key, set()).update(properties)
            for name, value in tool.fixed.items():
                if not fields_in(value) and (rules := _broken_rules(tool.listed, name, value)):
                    key = [key for key in keys if name in self._config.overrides[key].arguments][-1]
                    yield ("overrides", key, "arguments", name), _misfit(tool, rules)
        for key, known in parameters.items() if complete else ():
            for name in self._config.overrides[key].arguments.keys() - known:
                problem = (
                    f"none of this entry's tools has this parameter. {did_you_mean(name, known)}"
                )
                yield ("overrides", key, "arguments", name), problem.strip()

    def name_problems(
        self, tools: Collection[Tool], sources: Collection[str]
    ) -> dict[str, Problem]:
        """Find those of the sources' tools whose new name is taken or disputed, by their old name.

        Lists of rights match old names, new names and sources, so all these must differ.
        """
        owners = {source: f"the source {source}" for source in sources}
        owners |= {tool.name: f"a tool of {tool.source}" for tool in tools}
        problems: dict[str, Problem] = {}
        entries = self._config.overrides
        for tool in tools:
            keys = [key for key in self._matching(*tool.names) if entries[key].name]
            if not keys:
                continue
            new = str(entries[keys[0]].name)
            owner = "toolhop itself" if new.startswith(f"{HELPER_SOURCE}_") else owners.get(new)
            every = self.keys_for(tool.source, tool.name, tool.short_name)
            if new != tool.name and owner not in (None, f"the source {tool.source}"):
                problem = f'{tool.name} cannot be called "{new}", as that is taken by {owner}.'
                problems[tool.name] = ("overrides", keys[-1], "name"), problem
            elif rivals := [key for key in every if entries[key].name not in (None, new)]:
                # A list that used the name that loses, such as `confirm`, would match nothing.
                problem = f'{tool.name} already gets the name "{new}". Keep one of the two.'
                problems[tool.name] = ("overrides", rivals[0], "name"), problem
            elif new != tool.name:
                owners[new] = f"{tool.name}, which gets the same name"
        return problems

    def glob_problems(self, tools: Collection[Tool]) -> Iterator[Problem]:
        """Find globs that seem to apply to a tool, but fit only its short name."""
        for tool in tools:
            for glob in self._globs if tool.short_name else ():
                if matches((glob,), tool.short_name) and not matches((glob,), *tool.names):
                    problem = f"fits {tool.short_name}, but not its full name, {tool.name}."
                    yield (
                        ("overrides", glob),
                        f'{problem} End the glob with "*", or name each tool.',
                    )

    def _matching(self, *names: str) -> list[str]:
        keys = {name for name in names if name in self._positions}
        keys.update(glob for glob in self._globs if matches((glob,), *names))
        return sorted(keys, key=self._positions.__getitem__)

    def _pasted(self, tool: Tool) -> Json:
        """Return what the entry of the tool's MCP server says, which `overrides` can undo."""
        if (server := self._config.mcp_servers.get(tool.source)) is None or not tool.own_name:
            return {}
        changes: Json = {"timeout": server.timeout_seconds} if server.timeout else {}
        if tool.confirm and matches(server.auto_approve or (), tool.own_name, tool.name):
            changes["confirm"] = False
        if matches(server.disabled_tools, tool.own_name, tool.name):
            changes["disabled"] = True
        return changes


async def drop_fixed_arguments(call: Call, proceed: Handler) -> Outcome:
    """Drop the caller's values for fixed arguments, so that no question or record shows them.

    The owner's values may be secret, so they are added only inside `Tool.validate`.
    """
    if call.tool.fixed:
        # Some servers, such as those written in Go, read a name in any case.
        fixed, free = {*map(str.casefold, call.tool.fixed)}, call.tool.parameters["properties"]
        call.arguments = {
            name: value
            for name, value in call.arguments.items()
            if name in free or str(name).casefold() not in fixed
        }
    return await proceed(call)


def _original_name(tool: Tool, name: str, entry: OverrideConfig) -> str:
    """A server's instructions, descriptions and errors speak of a tool by the server's own name."""
    own = tool.own_name or tool.name
    if name.endswith(own) or (entry.description is not None and own not in tool.instructions):
        return ""
    return f"Original name: {own[:200]}"


def _with_fixed(tool: Tool, arguments: Json) -> Tool:
    """Fix and hide those of the arguments that the tool has. A null leaves its argument out."""
    properties = tool.parameters.get("properties", {})
    fixed = {
        name: mend_values(v, properties[name])
        for name, v in arguments.items()
        if name in properties
    }
    if not fixed:
        return tool
    # The runner adds those that differ from caller to caller.
    sent = mend_values({n: v for n, v in fixed.items() if not fields_in(v)}, tool.parameters)
    parameters = _without(tool.parameters, fixed)
    is_flat = tool.schema.keys() <= _FLAT_KEYWORDS and isinstance(
        tool.schema.get("properties"), dict
    )
    return replace(
        tool,
        parameters=parameters,
        schema=_without(tool.schema, fixed) if is_flat else parameters,
        validate=lambda given: tool.validate(sent | given),  # Only a hook can give a fixed one.
        fixed=tool.fixed | fixed,
    )


def _without(schema: Json, names: Collection[str]) -> Json:
    properties = {name: each for name, each in schema["properties"].items() if name not in names}
    rest = schema | {"properties": properties}
    if isinstance(required := rest.pop("required", None), list):
        required = [name for name in required if not (isinstance(name, str) and name in names)]
        return rest | {"required": required} if required else rest
    return rest


def _broken_rules(tool: Tool, name: str, value: object) -> Json | None:
    """Return the parameter's schema if the value breaks it, in its simplified or its full form."""
    for schema in tool.parameters, tool.schema:
        shared = {key: schema[key] for key in _SHARED_KEYWORDS & schema.keys()}
        if value is None and not (
            type(needed := schema.get("required")) is list and name in needed
        ):
            continue
        with suppress(UnusableSchema, LookupError, TypeError):  # It is defined in another place.
            rules: Json = schema["properties"][name]
            try:
                validator(shared | {"properties": {name: rules}})({name: value})
            except ToolError:
                return rules
    return None


def _misfit(tool: Tool, schema: Json) -> str:
    """Say what the tool takes, without quoting the value, which may be a secret."""
    rules = {key: rule for key, rule in schema.items() if key not in ("description", "default")}
    takes = msgspec.json.encode(rules).decode()[:200]
    advice = " Put text in quotes." if schema.get("type") == "string" else ""
    return f"does not fit {tool.name}, which takes {takes}.{advice}"
