"""Random configs and who may do what under them, worked out without any of toolhop's code."""

from dataclasses import dataclass

CALLED = ("simple", "reused", "nested", "addressed", "pooled")
"""The tools that any entry point can call."""
TOOLS = (*CALLED, "lengthy", "guarded", "python", "notes")
INNER_CALLS = {"nested": "simple", "pooled": "addressed"}
PLAIN_KEYS, FORWARDING_KEYS = ("ann", "boss"), ("ui", "signing")
KEYS = (*PLAIN_KEYS, *FORWARDING_KEYS)
IDS = ("ann", "eve", "eve/ann")
"""One is also a key's name, and one reads like the others together."""
MEMBERS = (*(f"key:{key}" for key in KEYS), "ui:*", "ui:ann", "ui:eve", "signing:ann", "oidc:ann")
TOKEN_SECRET = "a secret with which the chat UI signs its tokens"


@dataclass(frozen=True)
class Asker:
    key: str
    named: str = ""
    """The id in the header or the token."""
    claimed: str = ""
    """The `user` in the body."""

    @property
    def is_forwarded(self):
        return bool(self.named) and self.key not in PLAIN_KEYS

    @property
    def is_verified(self):
        return self.is_forwarded or (self.key in PLAIN_KEYS and not (self.named or self.claimed))

    @property
    def is_admin(self):
        return self.key in ("boss", "ui") and not self.is_forwarded

    @property
    def owner(self):
        """Whoever holds a plain key can claim any name, so its results are the key's."""
        return self.key, self.named if self.is_forwarded else ""


ASKERS = [
    *(Asker(key, named) for key in KEYS for named in ("", *IDS)),
    *(Asker("oidc", named) for named in IDS),
]


class Rules:
    def __init__(self, dice):
        def some(items, chance):
            return [item for item in items if dice.random() < chance]

        self.keys = {
            name: {
                "key": f"{name}-secret",
                "admin": Asker(name).is_admin,
                "forwards_users": name in FORWARDING_KEYS,
                "user_token_secret": TOKEN_SECRET if name == "signing" else "",
                "tools": ["clock", *some(TOOLS, 0.9)],  # So that every chat has a tool.
            }
            for name in KEYS
        }
        self.groups = {
            name: {"members": some(MEMBERS, 0.4), "tools": some(TOOLS, 0.25)}
            | ({"settings": {"marked": {"login": name}}} if dice.random() < 0.5 else {})
            for name in ("red", "blue")
        }

    def groups_of(self, asker):
        names = {f"key:{asker.key}"}
        if asker.is_forwarded:
            names |= {f"{asker.key}:{asker.named}", f"{asker.key}:*"}
        found = {name for name, group in self.groups.items() if names & {*group["members"]}}
        if asker.owner == ("oidc", "eve"):  # Her token says so.
            found.add("blue")
        return [name for name in self.groups if name in found]

    def allows(self, asker, tool):
        holders = {name for name, group in self.groups.items() if tool in group["tools"]}
        is_granted = not holders or bool(holders & {*self.groups_of(asker)})
        return is_granted and (asker.key == "oidc" or tool in self.keys[asker.key]["tools"])

    def runs(self, asker, tool):
        """Whether a call gives a result: neither rights, nor the hook, nor a placeholder refuse."""
        return (
            self.allows(asker, tool)
            and not (tool == "reused" and "red" in self.groups_of(asker))
            and (tool != "addressed" or asker.is_verified)
            and (tool not in INNER_CALLS or self.runs(asker, INNER_CALLS[tool]))
        )

    def login(self, asker):
        names = [name for name in self.groups_of(asker) if "settings" in self.groups[name]]
        return names[-1] if names else "nobody"
