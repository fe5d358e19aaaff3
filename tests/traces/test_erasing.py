"""`toolhop memory clear --person` erases one person, and nobody else."""

import pytest

from tests.results.conftest import MAKERS
from tests.results.links import fetch, links_in
from tests.support.dialects import Responses
from tests.support.upstream import calls, says, tool_results
from tests.team.people import ANN, BOB, TEAM, named, status
from tests.traces.reading import id_of, trace_of

ALL = {"memory", "response", "file", "trace"}


class Visitor:
    """Someone who has a file made, and can tell what is left of that."""

    def __init__(self, proxy, upstream, headers, **fields):
        self.proxy, self.upstream, self.headers = proxy, upstream, headers
        self.client = Responses(proxy, **fields)

    async def asks(self):
        self.upstream.script(calls("make"), says("Here."))
        self.answer = await self.client.ask("Make it", headers=self.headers)
        await trace_of(self.proxy, self.answer, ANN)
        return self

    async def left(self):
        self.upstream.script(says("As I said."))
        await self.client.copy().ask("Again?", headers=self.headers)
        response = f"/v1/responses/{self.answer.body['id']}"
        found = {
            "memory": bool(tool_results(self.upstream.last)),
            "response": await status(self.proxy, response, self.headers) == 200,
            "file": (await fetch(links_in(self.answer.text)[0]))[0] == 200,
            "trace": await status(self.proxy, f"/activity/{id_of(self.answer)}", ANN) == 200,
        }
        return {kind for kind in found if found[kind]}


async def test_each_kind_of_person_is_erased_alone(start, upstream, toolhop, provider, location):
    config = {"keys": TEAM, "oidc": provider.config, "store": location, "tools": [MAKERS]}
    proxy = await start(**config)
    zoe = named("u-1") | {"X-OpenWebUI-User-Email": "zoe@example.org"}
    cases = [
        (zoe, {}, ["zoe@example.org"]),
        (named("u-10"), {"user": "anyone"}, ["u-10"]),
        (provider.bearer("u-1"), {}, ["u-1", "--key", "oidc"]),
        (BOB | {"X-Toolhop-User": "u-1"}, {}, ["u-1", "--key", "bob"]),
        (BOB, {"user": "max"}, ["max"]),
    ]
    visitors = [await Visitor(proxy, upstream, h, **fields).asks() for h, fields, _ in cases]
    bystander = await Visitor(proxy, upstream, BOB).asks()

    code, _, errors = await toolhop("memory", "clear", "--person", "u-1", **config)
    assert code == 1 and all(f'key "{key}"' in errors for key in ("webui", "oidc", "bob"))

    for visitor, (*_, arguments) in zip(visitors, cases, strict=True):
        assert await visitor.left() == ALL
        code, output, errors = await toolhop("memory", "clear", "--person", *arguments, **config)
        assert code == 0 and "2 responses and 2 traces of the person" in output, errors
        assert await visitor.left() == set()
    assert await bystander.left() == ALL


async def test_without_keys_a_person_is_erased_whatever_token_the_client_sends(
    start, upstream, toolhop, tmp_path
):
    proxy = await start(tools=[MAKERS])
    zoe, max = [await Visitor(proxy, upstream, named(name)).asks() for name in ("zoe", "max")]
    _, output, _ = await toolhop("memory", "clear", "--person", "zoe")
    assert output.endswith('1 response and 1 trace of the person "zoe".\n')
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("toolhop.db*"))
    assert id_of(zoe.answer).encode() + b'","at"' not in stored
    assert (await zoe.left(), await max.left()) == (set(), ALL)


@pytest.mark.parametrize(("name", "code"), [("nobody", 1), ("", 2)])
async def test_a_wrong_person_erases_nothing(start, upstream, toolhop, name, code):
    visitor = await Visitor(await start(tools=[MAKERS]), upstream, {}).asks()
    assert (await toolhop("memory", "clear", "--person", name))[0] == code
    assert await visitor.left() == ALL
