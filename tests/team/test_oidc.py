"""Tokens from an identity provider, in place of keys."""

import asyncio
import base64
import json
import time
from pathlib import Path

import aiohttp
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from yarl import URL

from tests.support.client import assistant, eventually, user
from tests.support.node import node_modules
from tests.support.provider import Provider, SigningKey
from tests.support.upstream import calls, says, tool_results
from tests.team.people import BOB, TEAM, get, refusal, status, tools_of
from toolhop.auth import oidc, tokens
from toolhop.errors import SetupError

HR = {"hr": {"tools": ["ticket"]}}


@pytest.fixture
async def proxy(team, provider):
    return await team(oidc=provider.config, groups=HR)


async def test_a_token_names_a_person_and_their_groups(proxy, provider):
    claims = {"name": "Ann A.", "email": "ann@example.org", "email_verified": True}
    ann = provider.bearer(groups=["hr", "unknown"], **claims)
    me = await get(proxy, "/me", ann)
    person = {"id": "ann", "vouched_by": "oidc", "name": "Ann A.", "email": "ann@example.org"}
    assert (me["person"], me["groups"], me["admin"]) == (person, ["hr"], False)
    assert await tools_of(proxy, ann) - await tools_of(proxy, provider.bearer("bob")) == {"ticket"}


async def test_oidc_alone_needs_credentials_and_its_tokens_never_go_upstream(
    start, provider, upstream
):
    proxy = await start(oidc=provider.config)
    assert (await proxy.ask()).status == 401
    assert await status(proxy, "/ready") == 200
    assert (await proxy.ask(headers=provider.bearer())).status == 200
    await status(proxy, "/v1/embeddings", provider.bearer(), {"input": "x"})
    assert upstream.headers and not any("Authorization" in each for each in upstream.headers)


@pytest.mark.parametrize(
    ("claims", "groups"),
    [
        ({"email": "ann@example.org", "email_verified": True}, ["hr"]),
        ({"email": "ann@example.org", "email_verified": "false"}, []),
        ({"email": "ann@example.org", "preferred_username": "ann@example.org"}, []),
        ({"realm": {"roles": ["hr", {}]}}, ["hr"]),
        ({"realm": {"roles": "hr"}}, ["hr"]),
        ({"realm.roles": ["hr"]}, ["hr"]),
        ({"realm": {"roles": "hrm"}, "groups": ["hr"]}, []),
    ],
)
async def test_only_a_verified_address_and_the_chosen_claim_count(start, provider, claims, groups):
    config = provider.config | {"groups_claim": "realm.roles"}
    proxy = await start(oidc=config, groups={"hr": {"members": ["ann@example.org"]}})
    assert (await get(proxy, "/me", provider.bearer("u1", **claims)))["groups"] == groups


async def test_each_bad_token_is_refused_with_its_cause(proxy, provider):
    key, good = provider.keys[0], provider.bearer()["Authorization"].removeprefix("Bearer ")
    claims = jwt.decode(good, options={"verify_signature": False})
    head, _, signature = good.split(".")
    edited = base64.urlsafe_b64encode(json.dumps(claims | {"sub": "eve"}).encode()).decode()
    forged = {
        jwt.encode(claims, None, "none"): "must be signed with one of RS256",
        jwt.encode(claims, key.jwk["x"], "HS256", {"kid": key.id}): "must be signed with one of",
        f"{head}.{edited.rstrip('=')}.{signature}": "has a wrong signature",
        f"{head}.W10.{signature}": "is not a well-formed JWT",
        "é.b.c": "is not a well-formed JWT",
        "opaque": "works too, if it is a JWT",
    }
    cases = [
        *(({"Authorization": f"Bearer {token}"}, cause) for token, cause in forged.items()),
        (provider.bearer(exp=int(time.time()) - 1), "has expired"),
        (provider.bearer(exp=None), "has no `exp` claim"),
        (provider.bearer(exp=[]), "is not a well-formed JWT"),
        (provider.bearer(nbf=int(time.time()) + 600), "is not valid yet"),
        (provider.bearer(aud="wiki"), "is for another audience than toolhop"),
        (provider.bearer(aud=None), "has no `aud` claim"),
        (provider.bearer(iss=provider.url[:-1]), f'another issuer than "{provider.url}"'),
        (provider.bearer(sub=""), "names nobody"),
        (provider.bearer(key=SigningKey(id=key.id)), "has a wrong signature"),
        (provider.bearer(key=SigningKey()), "any key that the identity provider publishes"),
    ]
    for headers, cause in cases:
        code, message = await refusal(proxy, headers)
        assert code == 401 and cause in message


async def test_each_family_of_algorithms_works(team, provider):
    private = rsa.generate_private_key(65537, 2048)
    provider.keys += [SigningKey(private, "RS256"), SigningKey(private, "PS384")]
    provider.keys += [SigningKey(ed25519.Ed25519PrivateKey.generate(), "EdDSA")]
    proxy = await team(oidc=provider.config)
    for key in provider.keys:
        assert await status(proxy, "/me", provider.bearer(key=key, aud=["wiki", "toolhop"])) == 200


async def test_a_seen_token_stops_working_when_it_expires(proxy, provider, monkeypatch):
    headers = provider.bearer(exp=(end := int(time.time()) + 60))
    assert await status(proxy, "/me", headers) == 200
    monkeypatch.setattr(time, "time", lambda: end)
    assert await refusal(proxy, headers) == (401, "The token has expired.")


def test_only_so_many_tokens_are_remembered():
    seen = tokens.SeenTokens()
    for number in range(tokens.MOST_SEEN + 1):
        seen.add(number, "someone", {"exp": 2**40})
    assert (seen.get(0), seen.get(1)) == (None, "someone")


async def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(proxy, provider):
    old = provider.bearer()
    assert await status(proxy, "/me", old) == 200
    provider.keys = [SigningKey()]
    together = (status(proxy, "/me", provider.bearer(f"u{n}")) for n in range(10))
    assert set(await asyncio.gather(*together)) == {200}
    assert await status(proxy, "/me", old) == 401
    assert provider.reads == 2


async def test_a_withdrawn_key_is_noticed_without_a_new_token(team, provider, monkeypatch):
    monkeypatch.setattr(oidc, "REFRESH_SECONDS", 0.05)
    proxy, old = await team(oidc=provider.config), provider.bearer()
    assert await status(proxy, "/me", old) == 200
    provider.keys = [SigningKey()]

    async def is_refused():
        return await status(proxy, "/me", old) == 401

    await eventually(is_refused)


async def test_unknown_keys_cause_one_read_between_them(proxy, provider, monkeypatch):
    monkeypatch.setattr(oidc, "COOLDOWN_SECONDS", 600)
    await get(proxy, "/me", provider.bearer())
    for _ in range(5):
        batch = (status(proxy, "/me", provider.bearer(key=SigningKey())) for _ in range(10))
        assert set(await asyncio.gather(*batch)) == {401}
    assert provider.reads == 2


async def test_known_keys_work_through_an_outage_and_a_reload(proxy, provider, monkeypatch):
    monkeypatch.setattr(oidc, "COOLDOWN_SECONDS", 0)
    await get(proxy, "/me", provider.bearer())
    provider.status = 502
    provider.keys.append(SigningKey())
    await proxy.reload(confirm=["add"])
    code, message = await refusal(proxy, provider.bearer())
    assert code == 503 and "keys cannot be read" in message
    assert await status(proxy, "/me", provider.bearer("bob", provider.keys[0])) == 200
    provider.status = 200
    assert await status(proxy, "/me", provider.bearer()) == 200


async def test_toolhop_starts_while_the_provider_is_down(team, provider):
    provider.status = 503
    proxy = await team(oidc=provider.config)
    assert [await status(proxy, "/me", each) for each in (BOB, provider.bearer())] == [200, 503]


async def test_records_outlast_a_token_but_not_a_change_of_provider(proxy, provider, upstream):
    upstream.script(calls("now"), says("Noon."))
    await proxy.ask("Time?", headers=provider.bearer())
    chat = [user("Time?"), assistant("Noon."), user("Sure?")]

    async def restored(headers):
        assert (await proxy.ask(chat, headers=headers)).status == 200
        return tool_results(upstream.requests[-1])

    assert await restored(provider.bearer(jti="renewed")) == ["noon"]
    assert await restored(provider.bearer("bob") | {"X-User-Id": "ann"}) == []
    async with Provider() as other:
        await proxy.reload(oidc=other.config)
        assert (await get(proxy, "/audit", other.bearer()))["calls"] == []
        assert (await get(proxy, "/activity", other.bearer()))["requests"] == []
        assert await restored(other.bearer()) == []


async def test_a_token_in_a_malformed_request_is_not_logged(spawn, provider):
    proxy, token = await spawn(oidc=provider.config), provider.bearer()["Authorization"]
    for ending in "\r", "a" * 9000:  # As from a file with CRLF, and with too many claims.
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(proxy.url).port)
        writer.write(f"GET /me HTTP/1.1\r\nAuthorization: {token}{ending}\r\n\r\n".encode())
        assert b" 400 " in await reader.read()
        writer.close()
    await eventually(lambda: "LineTooLong" in proxy.log)
    assert "Bearer" not in proxy.log


async def test_no_key_can_be_called_oidc(team, provider):
    with pytest.raises(SetupError, match="rename the key"):
        await team(oidc=provider.config, keys=TEAM | {"oidc": {"key": "other-secret"}})


async def test_check_says_what_is_wrong_with_the_provider(toolhop, provider):
    provider.discovery = {"issuer": f"{provider.url}/"}
    code, output, _ = await toolhop("check", oidc=provider.config, tools=["clock"])
    assert code == 1 and f'calls itself "{provider.url}/". Write that as `oidc.issuer`.' in output


@pytest.mark.clients
async def test_a_real_provider_and_its_key_rotation(team, stack):
    package = node_modules("oidc-provider@9.16.1") / "oidc-provider/lib/index.js"
    script = Path(__file__).with_name("provider.mjs")
    node = await asyncio.create_subprocess_exec(
        "node", script, package, stdout=asyncio.subprocess.PIPE
    )
    stack.push_async_callback(node.wait)
    stack.callback(node.terminate)
    issuer = await anext(
        line.split()[1].decode() async for line in node.stdout if b"issuer" in line
    )
    http = await stack.enter_async_context(aiohttp.ClientSession(issuer))

    async def sign_in(resource="urn:toolhop"):
        form = {"grant_type": "client_credentials", "resource": resource}
        basic = {"Authorization": f"Basic {base64.b64encode(b'robot:robot-secret').decode()}"}
        async with http.post("/token", data=form, headers=basic) as response:
            return {"Authorization": f"Bearer {(await response.json())['access_token']}"}

    proxy = await team(oidc={"issuer": issuer, "audience": "urn:toolhop"}, groups=HR)
    me = await get(proxy, "/me", first := await sign_in())
    assert (me["person"]["id"], me["groups"]) == ("robot", ["hr"])
    assert "another audience" in (await refusal(proxy, await sign_in("urn:wiki")))[1]
    (await http.get("/rotate")).release()
    assert "ticket" in await tools_of(proxy, await sign_in())
    assert await status(proxy, "/me", first) == 401
