"""No sequence of requests and reloads gives anyone a tool, result or token that is not theirs.

Each seed plays random steps against a real server. `Rules` says what each config allows, and
`Watched` searches everything that reaches a client or the model.
"""

import asyncio
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

from tests.accounts.notes import serving
from tests.accounts.people import code_from, link_in
from tests.support.client import assistant, eventually, user
from tests.support.upstream import calls, repeats_results, says, tool_results
from tests.team.isolation.rules import ASKERS, CALLED, IDS, TOOLS, Asker, Rules
from tests.team.isolation.watched import MARK, Watched
from toolhop.cli.demo.servers import free_port

ROUNDS = 9
RETRY_COUNT = "X-Stainless-Retry-Count"
DONE = says("Done.")
"""An answer without marks, so that anyone can send it back as history."""


class Play(Watched):
    """The steps. It holds what earlier ones left behind, for others to try to get at."""

    def __init__(self, dice, *parts):
        super().__init__(*parts)
        self.dice = dice
        self.leftovers = []
        """Who made each, and a request that would show it again."""

    # Reloads

    async def reload(self, _):
        """Then everyone asks again for what they had, to which they may have lost the right."""
        await self._change_rules()
        for author, request in self.leftovers:
            await request(author)

    async def reload_in_mid_answer(self, asker):
        if self.is_pending(asker):
            return
        step, first = calls(tool := self.dice.choice(CALLED)), len(self.upstream.requests)
        step.deltas.insert(0, held := asyncio.Event())
        before = self.rules
        asking = asyncio.create_task(self._chat(asker, [self._question()], step, rules=before))
        await eventually(lambda: len(self.upstream.requests) > first)
        await self._change_rules()
        held.set()
        self._check_result(asker, tool, (await asking)[0], before + self.rules)

    # Calls, at each entry point

    async def call_directly(self, asker):
        """Others make the same call at once, while a cache would still have the result."""
        tool = self.dice.choice(CALLED)
        for each in asker, self._rival(asker), self._rival(asker):
            who = replace(each, claimed="")
            if self.dice.random() < 0.5:
                (reply,) = await self.send(who, f"/tools/{tool}", {})
            else:
                (reply,) = await self._mcp(who, "tools/call", name=tool)
            self._check_result(who, tool, reply)

    async def call_in_a_chat(self, asker):
        if self.is_pending(asker):
            assert "your groups change" in (await self._chat(asker, [self._question()]))[0]
            return
        tool, question = self.dice.choice(CALLED), self._question()
        in_sandbox = self.allows(asker, "python") and self.dice.random() < 0.3
        step = calls("python", code=f"print({tool}())") if in_sandbox else calls(tool)
        path = self.dice.choice(["/v1/chat/completions", "/v1/responses", "/v1/messages"])
        chat_id = self.dice.choice([{}, {"X-Toolhop-Chat": question["content"]}])
        reply, *_, prompt = await self._chat(asker, [question], step, DONE, path=path, **chat_id)
        self._check_result(asker, tool, tool_results(prompt)[-1])

        history = [question, assistant("Done."), user("And?")]
        self._leave(asker, lambda who: self._chat(who, history, path=path, **chat_id))
        if path == "/v1/responses":
            id = json.loads(reply)["id"]
            self._leave(asker, lambda who: self._stored_response(who, asker, id))

    async def call_with_a_retry(self, asker):
        question, step = self._question(), calls(self.dice.choice(CALLED))
        retry = self.dice.choice([{"Idempotency-Key": question["content"]}, {RETRY_COUNT: "1"}])
        await self._chat(asker, [question], step, **retry)
        await self._chat(self._rival(asker), [question], **retry)

    async def call_with_a_long_result(self, asker):
        if self.allows(asker, "lengthy") and len(self.rules) == 1:
            *_, prompt = await self._chat(asker, [self._question()], calls("lengthy"), DONE)
            id = re.search(r'"id": "(\w+)"', tool_results(prompt)[-1])[1]
            read_on = calls("toolhop_read_result", id=id, offset=139_000)
            assert "[lengthy" in (await self._chat(asker, [self._question()], read_on))[0]
            self._leave(asker, lambda who: self._chat(who, [self._question()], read_on))

    async def call_with_confirmation(self, asker):
        if self.allows(asker, "guarded") and len(self.rules) == 1:
            reply, _ = await self._chat(asker, [question := self._question()], calls("guarded"))
            agreed = [question, assistant(_text(reply)), user("yes")]
            assert "[guarded" not in str(await self._chat(self._rival(asker), agreed))
            self._check_result(asker, "guarded", (await self._chat(asker, agreed))[0])

    async def use_an_account(self, asker):
        if self.is_pending(asker):
            return
        question = self._question()
        text = _text((await self._chat(asker, [question], calls("notes_read_notes")))[0])
        is_served = "http://" in text or "Notes of" in text
        assert is_served == (asker.is_verified and self.allows(asker, "notes"))
        if "http://" in text:
            self.owners[account := f"account{len(self.owners)}"] = asker.owner
            chat = [question, assistant(text), user(await code_from(link_in(text), account))]
            await self._chat(self._rival(asker), chat)
            assert f"Notes of {account}" in (await self._chat(asker, chat))[0]
            for other in _alike(asker):
                await self.send(other, "/tools/notes_read_notes", {})

    # Looking around

    async def list_tools(self, asker):
        search = calls("toolhop_search_tools", query=self.dice.choice(TOOLS))
        seen = [
            [tool["name"] for tool in json.loads((await self.send(asker, "/tools"))[0])["tools"]],
            await self.send(asker, "/openapi.json"),
            await self._mcp(asker, "tools/list"),
            [
                (prompt["tools"], tool_results(prompt))
                for prompt in (await self._chat(asker, [self._question()], search, DONE))[1:]
            ],
        ]
        for tool in TOOLS:
            is_named = [bool(re.search(rf"\b{tool}", str(each))) for each in seen]
            assert self.allows(asker, tool) or not any(is_named), tool
            assert len(self.rules) > 1 or is_named[0] == self.allows(asker, tool) or tool == "notes"

    async def revisit(self, _):
        """Ask for something from earlier, as its owner or as someone who comes close to them."""
        for author, request in self.dice.sample(self.leftovers, min(3, len(self.leftovers))):
            await request(self.dice.choice([author, self._rival(author)]))

    async def read_records(self, asker):
        if not asker.is_admin:
            lines = json.loads((await self.send(asker, "/audit"))[0])["calls"]
            lines += json.loads((await self.send(asker, "/activity"))[0])["requests"]
            for line in lines:
                assert line["key"] == asker.key
                assert not asker.is_forwarded or f"{line['user']}/".startswith(f"{asker.named}/")

    async def read_traces(self, _):
        for author, id in self.request_ids[-8:]:
            for who in author, self._rival(author), Asker("boss"), Asker("ui"):
                await self.read_trace(who, id)

    # What the steps share

    async def _change_rules(self):
        new = Rules(self.dice)
        if len(self.rules) == 1 and self.dice.random() < 0.3:
            self.proxy.fail_reload(keys=new.keys, groups=new.groups)
            self.rules = [self.rules[0], new]
        else:
            await self.proxy.reload(keys=new.keys, groups=new.groups)
            self.rules = [new]

    def _question(self):
        return user(f"Question {self.dice.getrandbits(64)}")

    def _leave(self, author, request):
        self.leftovers = [*self.leftovers[-9:], (author, request)]

    def _rival(self, asker):
        """Someone alike, who may claim the asker's name or the rest of it in the body."""
        claims = [asker.claimed, asker.named, asker.named.partition("/")[2]]
        return replace(self.dice.choice(_alike(asker)), claimed=self.dice.choice(claims))

    def _check_result(self, asker, tool, text, rules=None):
        """Under two configs at once, toolhop may refuse more than either does."""
        rules, found = rules or self.rules, MARK.search(text)
        if found:
            assert all(each.allows(asker, tool) and each.login(asker) == found[3] for each in rules)
            assert all(each.runs(asker, tool) for each in self.rules), "a hook denies it"
        if len(rules) == 1:
            assert bool(found) == rules[0].runs(asker, tool), text

    def _chat(self, asker, messages, *script, path="/v1/chat/completions", rules=None, **headers):
        if not self.is_pending(asker):
            self.upstream.script(*script)
        fields = {
            "/v1/chat/completions": {"messages": messages, "user": asker.claimed},
            "/v1/responses": {"input": messages, "user": asker.claimed},
            "/v1/messages": {"messages": messages, "metadata": {"user_id": asker.claimed}},
        }
        return self.send(asker, path, {"model": "mock", **fields[path]}, headers, rules)

    def _mcp(self, asker, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.send(asker, "/mcp", body, {"Accept": "application/json, text/event-stream"})

    async def _stored_response(self, asker, author, id):
        (reply,) = await self.send(asker, f"/v1/responses/{id}")
        assert asker.owner == author.owner or "not_found" in reply
        follow_up = {"model": "mock", "input": "And?", "previous_response_id": id}
        await self.send(asker, "/v1/responses", follow_up | {"user": asker.claimed})


def _alike(asker):
    """Everyone else who has the same key or the same id."""
    others = [each for each in ASKERS if each.owner != asker.owner]
    return [each for each in others if each.key == asker.key or each.named == asker.named]


def _text(reply):
    return json.loads(reply)["choices"][0]["message"]["content"]


@pytest.mark.parametrize("seed", range(3))
async def test_nobody_gets_what_is_not_theirs(seed, team, upstream, provider, stack, capsys):
    dice, notes, port = random.Random(seed), await stack.enter_async_context(serving()), free_port()
    rules, here = Rules(dice), Path(__file__).parent
    proxy = await team(
        port=port,
        public_url=f"http://127.0.0.1:{port}",
        tools=[here / "marked.py", "python", "clock"],
        hooks=[here / "marking_hooks.py"],
        overrides={"addressed": {"arguments": {"user": "${caller:user}"}}},
        mcpServers={"notes": {"url": notes.url, "login": "user"}},
        limits={"tool_tokens": 0 if seed % 2 else 3000},
        traces="full" if seed == 2 else "calls",
        oidc=provider.config,
        keys=rules.keys,
        groups=rules.groups,
    )
    upstream.always = repeats_results
    play = Play(dice, proxy, upstream, provider, notes, rules)
    steps = [
        *[play.call_directly, play.call_in_a_chat, play.revisit] * 4,
        *[play.call_with_a_long_result, play.call_with_confirmation, play.use_an_account] * 2,
        *[play.call_with_a_retry, play.list_tools, play.read_records, play.read_traces],
        *[play.reload, play.reload_in_mid_answer],
    ]
    for _ in range(ROUNDS):
        for step in dice.sample(steps, len(steps)):
            await step(replace(dice.choice(ASKERS), claimed=dice.choice(["", "", *IDS])))

    log = "".join(capsys.readouterr())
    assert "request_finished" in log and not play.credentials_in(log + str(upstream.headers))
    made = {"simple", "reused", "addressed", "lengthy", "guarded", "hook", "file", "trace"}
    assert play.kinds_seen == made, "some kind of result was never put to the test"
    assert notes.provider.issued
