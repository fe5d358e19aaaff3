"""A client that searches whatever reaches a person or the model for what is someone else's."""

import json
import re

import jwt

from tests.team.isolation.rules import TOKEN_SECRET

MARK = re.compile(r"\[(\w+) (\w{8}) as (\w+)\]")
PERSONAL = re.compile(r"(?:Notes of |for user |/files/)([\w~-]+)")
"""An account at the notes server, a value of `${caller:user}`, or the token in a file's link."""
FILE_LINK = re.compile(r"/files/[\w-]+/mark\.txt")


class Watched:
    """Holds who owns each mark, account and name, and every credential that has been sent."""

    def __init__(self, proxy, upstream, provider, notes, rules):
        self.proxy, self.upstream, self.provider, self.notes = proxy, upstream, provider, notes
        self.rules = [rules]
        """All that hold at once: the loaded config's, and those of one that failed to load."""
        self.owners = {}
        self.kinds_seen = set()
        self.request_ids = []
        """Who made each request that has a trace, and its id."""
        self._credentials = {TOKEN_SECRET}
        self._links = set()

    def allows(self, asker, *tools):
        return all(each.allows(asker, tool) for each in self.rules for tool in tools)

    def is_pending(self, asker):
        """The config that failed to load changes their groups, so they can start no turn."""
        return self.rules[0].groups_of(asker) != self.rules[-1].groups_of(asker)

    async def send(self, asker, path, body=None, headers=None, rules=None):
        """Return the reply, followed by the prompts that the model got for it."""
        first, method = len(self.upstream.requests), "GET" if body is None else "POST"
        headers = self._headers(asker) | (headers or {})
        async with self.proxy.http.request(method, path, headers=headers, json=body) as reply:
            is_expected = reply.status < 500 or (reply.status == 503 and self.is_pending(asker))
            assert is_expected and reply.status != 401, await reply.text()
            seen = [await reply.text(), *self.upstream.requests[first:]]
        if body is not None:
            self.request_ids.append((asker, reply.headers["X-Request-Id"]))
        text = json.dumps(seen)
        # A link that was given with an answer keeps working after its owner loses the tool.
        for link in {*FILE_LINK.findall(text)} - self._links:
            self._links.add(link)
            async with self.proxy.http.get(link) as file:
                text += await file.text()
            self.kinds_seen.add("file")
        self._inspect(asker, text, rules or self.rules)
        return seen

    async def read_trace(self, asker, id):
        """Besides its owner, an admin who may use a tool sees its results."""
        async with self.proxy.http.get(f"/activity/{id}", headers=self._headers(asker)) as reply:
            text = await reply.text()
        accounts = [("notes", name, "") for name in re.findall(r"Notes of (\w+)", text)]
        for tool, number, _ in MARK.findall(text) + accounts:
            may_oversee = asker.is_admin and (tool == "hook" or self.allows(asker, tool))
            assert self.owners.get(number) == asker.owner or may_oversee, "another's trace"
            self.kinds_seen.add("trace")
        assert not self.credentials_in(text)

    def credentials_in(self, text):
        return [each for each in (*self._credentials, *self.notes.provider.issued) if each in text]

    def _headers(self, asker):
        headers = {"Authorization": f"Bearer {asker.key}-secret"}
        if asker.key == "oidc":
            headers = self.provider.bearer(asker.named, groups=["blue"] * (asker.named == "eve"))
        elif asker.key == "signing" and asker.named:
            claims = {"iss": "open-webui", "sub": asker.named, "exp": 2**32}
            headers["X-OpenWebUI-User-Jwt"] = jwt.encode(claims, TOKEN_SECRET)
        self._credentials.update(value.removeprefix("Bearer ") for value in headers.values())
        if asker.named and len(headers) == 1 and asker.key != "oidc":
            headers["X-User-Id"] = asker.named
        return headers

    def _inspect(self, asker, text, rules):
        """Whoever sees something first has made it. Nobody else may, nor they without the tool."""
        for tool, number, _ in MARK.findall(text):
            assert self.owners.setdefault(number, asker.owner) == asker.owner, "another's result"
            assert tool == "hook" or all(each.allows(asker, tool) for each in rules), "not allowed"
            self.kinds_seen.add(tool)
        for name in PERSONAL.findall(text):
            assert self.owners.setdefault(name, asker.owner) == asker.owner, "another's name"
        assert "Notes of" not in text or all(each.allows(asker, "notes") for each in rules)
        assert not self.credentials_in(text)
