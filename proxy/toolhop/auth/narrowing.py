"""Takes rights away from what is already running, and never adds any.

While a saved config cannot be applied, toolhop allows only what both that config and the loaded one
allow. Likewise, a call must be allowed both now and when its request began.
"""

import re
from collections.abc import Collection, Iterable

from toolhop.auth.limits import lowest_limits
from toolhop.catalog.catalog import Catalog
from toolhop.catalog.helpers import HELPER_SOURCE
from toolhop.catalog.tool import Tool
from toolhop.catalog.toolset import Toolset
from toolhop.config import Config, KeyConfig, ModelConfig
from toolhop.patterns import Lists, Patterns, is_glob, matches


def narrow_config(loaded: Config, saved: Config, tools: Collection[Tool], was_open: bool) -> Config:
    """Return `loaded` without whatever `saved` no longer allows. `tools` are the loaded ones.

    The groups stay as they are, since `Policy` applies those of both configs to each caller.
    """
    keys = {
        name: _narrow_key(key, new, tools)
        for name, key in loaded.keys.items()
        if (new := saved.keys.get(name)) and _has_same_secrets(key, new)
    }
    models = dict(loaded.models)
    for name, model in saved.models.items():
        if model.tools is not None:
            old = loaded.models.get(name, ModelConfig())
            models[name] = old.model_copy(update={"tools": _both(old.tools, model.tools, tools)})
    limits = {name: min(value, getattr(saved.limits, name)) for name, value in loaded.limits}
    remembers = loaded.memory.enabled and saved.memory.enabled
    return loaded.model_copy(
        update={
            "keys": saved.keys if was_open else keys,  # Any key allows less than needing none.
            "oidc": saved.oidc if was_open or saved.oidc == loaded.oidc else None,
            "models": models,
            "confirm": tuple(dict.fromkeys(loaded.confirm + saved.confirm)),
            "unattended": _both(loaded.unattended, saved.unattended, tools),
            "origins": tuple(origin for origin in loaded.origins if origin in saved.origins),
            "hosts": tuple(host for host in loaded.hosts if host in saved.hosts),
            "reasoning": "hide" if saved.reasoning == "hide" else loaded.reasoning,
            "traces": min(loaded.traces, saved.traces, key=("off", "calls", "full").index),
            "memory": loaded.memory.model_copy(update={"enabled": remembers}),
            "limits": loaded.limits.model_copy(update=limits),
        }
    )


def narrow_toolset(toolset: Toolset, lists: Lists, current: Catalog) -> Toolset:
    """Keep the tools that match all `lists`, less what the current catalog takes from them."""

    def permits(source: str, name: str) -> bool:
        is_helper = source == HELPER_SOURCE
        return toolset.permits(source, name) and (is_helper or current.allows(lists, source, name))

    tools = {
        name: kept
        for name, tool in toolset.tools.items()
        if current.allows(lists, tool.source, tool.listed.name) and (kept := current.restrict(tool))
    }
    if tools == toolset.tools:
        return toolset
    offered = [
        tools.get(tool.name, tool)
        for tool in toolset.offered
        if tool.name in tools or (tools and tool.source == HELPER_SOURCE)
    ]
    return Toolset(tools, offered, permits, toolset.helpers if tools else ())


def _has_same_secrets(old: KeyConfig, new: KeyConfig) -> bool:
    token_secrets = {old.user_token_secret, new.user_token_secret} - {""}
    return old.key == new.key and len(token_secrets) < 2


def _narrow_key(old: KeyConfig, new: KeyConfig, tools: Collection[Tool]) -> KeyConfig:
    allowed = _both(old.tools, new.tools, tools)
    # Other credentials for a source may allow less, so the old ones must not be used.
    if old.settings != new.settings:
        usable = (t for t in tools if old.settings.get(t.source) == new.settings.get(t.source))
        allowed = tuple(tool.name for tool in usable if matches(allowed, *tool.names))
    return old.model_copy(
        update={
            "tools": allowed,
            "models": _both(old.models, new.models),
            **lowest_limits(old, new),
            # Whether a request that names a person is an admin's depends on `forwards_users`.
            "admin": old.admin and new.admin and old.forwards_users == new.forwards_users,
            "forwards_users": old.forwards_users and new.forwards_users,
            "user_token_secret": old.user_token_secret or new.user_token_secret,
            "expires": min(filter(None, (old.expires, new.expires)), default=None),
        }
    )


def _both(first: Patterns, second: Patterns, tools: Iterable[Tool] = ()) -> Patterns:
    """A list that matches only what both lists match."""
    if first is None or second is None:
        return second if first is None else first
    common = [p for p in first + second if _covers(first, p) and _covers(second, p)]
    for tool in tools:  # One list may name a tool's source, and the other the tool.
        if all(matches(patterns, *tool.names) for patterns in (first, second)):
            common.append(tool.name)
    return tuple(dict.fromkeys(common))


def _covers(patterns: tuple[str, ...], pattern: str) -> bool:
    """Whether the list is sure to match every name that `pattern` matches."""
    if pattern in patterns or "*" in patterns:
        return True
    if not is_glob(pattern):
        return matches(patterns, pattern)
    # `gpt*` matches the text `gpt-4*`, and so all that it stands for. That fails for ? and [ ].
    return "[" not in pattern and matches(
        tuple(each for each in patterns if not re.search(r"[?[]", each)), pattern
    )
