"""Who is verified: a key's holder, or the person that a forwarding key names."""

import time

import jwt
import pytest

from tests.team.people import ANN, TEAM, WEBUI, get, named

SECRET = "a-secret-that-open-webui-and-toolhop-share"


def signed(secret=SECRET, **changes):
    """The header that Open WebUI sends in place of the plain ones once it has a secret."""
    claims = {"sub": "u1", "email": "eve@example.org", "name": "Ève", "role": "admin"}
    claims |= {"iss": "open-webui", "iat": int(time.time()), "exp": int(time.time()) + 300}
    claims = {name: value for name, value in (claims | changes).items() if value is not None}
    return WEBUI | {"X-OpenWebUI-User-Jwt": jwt.encode(claims, secret, "HS256")}


EVE = {"id": "u1", "vouched_by": "key:webui", "name": "Ève", "email": "eve@example.org"}
PLAIN = named("u1") | {
    "X-OpenWebUI-User-Name": "%C3%88ve",
    "X-OpenWebUI-User-Email": "eve@example.org",
    "X-OpenWebUI-User-Role": "admin",
}


@pytest.mark.parametrize(
    ("headers", "person", "groups", "admin"),
    [
        (ANN, {"id": "ann", "vouched_by": "key", "name": "", "email": ""}, ["ops"], True),
        (PLAIN | ANN, None, ["ops"], True),
        (signed() | ANN, None, ["ops"], True),
        (WEBUI, None, [], True),
        (PLAIN, EVE, ["hr"], False),
        (signed(exp=2**32), EVE, ["hr"], False),
        (
            named("ann"),
            {"id": "ann", "vouched_by": "key:webui", "name": "", "email": ""},
            [],
            False,
        ),
    ],
)
async def test_only_a_forwarding_key_is_believed(start, headers, person, groups, admin):
    members = {"hr": {"members": ["EVE@example.org"]}, "ops": {"members": ["key:ann"]}}
    me = await get(await start(keys=TEAM, groups=members), "/me", headers)
    assert (me["person"], me["groups"], me["admin"]) == (person, groups, admin)
