"""What reaches the service when the model calls an operation, and what comes back."""

import json

import httpx
import pytest

from tests.support.upstream import calls, repeats_results, tool_names
from toolhop import ToolError
from toolhop.sources.openapi.http import send

KEY = {"X-Api-Key": "the-desks-own-key"}


@pytest.fixture
async def call(connect, desk):
    return await connect(desk.spec, headers=KEY, operations="*")


async def test_path_query_and_header_arguments_arrive_as_they_were_given(call, desk):
    name, tags = "a b?c#d%2e é", ["x&y=z", "1+1"]
    result = await call("get_ticket", name=name, tags=tags, **{"x-trace": "t1"})
    assert json.loads(result) == {"name": name, "tags": tags, "trace": "t1"}
    assert desk.calls[0].headers["x-api-key"] == KEY["X-Api-Key"]


async def test_json_and_form_bodies_arrive_as_they_were_given(call):
    ticket = {"title": "Jam", "owner": {"name": "Ann"}}
    created = await call("create_ticket", notify=True, **ticket)
    assert json.loads(created) == {"ticket": ticket, "notify": True}
    assert json.loads(await call("set_labels", name="a", body=["x", "y"])) == ["x", "y"]
    form = {"text": "a&b=c é", "cc": ["Ann", "Bo"]}
    assert json.loads(await call("comment", **form)) == form


async def test_a_plain_text_body_is_not_encoded_as_json(call):
    assert json.loads(await call("write_note", body='a "b" é')) == ["text/plain", 'a "b" é']


async def test_a_multipart_form_arrives_as_it_was_given(connect, desk):
    content = desk.app.openapi()["paths"]["/comments"]["post"]["requestBody"]["content"]
    content["multipart/form-data"] = content.pop("application/x-www-form-urlencoded")
    call = await connect(desk.spec, operations="comment")
    form = {"text": "50% a&b\né", "cc": ["Ann", "Bo"]}
    assert json.loads(await call("comment", **form)) == form
    assert desk.calls[0].headers["content-type"].startswith("multipart/form-data; boundary=")


async def test_a_write_that_is_not_listed_cannot_be_called(connect, desk, upstream):
    call = await connect(desk.spec, operations="comment")
    assert (await call("purge_jobs")).startswith("Error")
    assert not desk.calls
    offered = set(tool_names(upstream.last))
    assert {"desk_get_ticket", "desk_comment"} <= offered
    assert not {"desk_purge_jobs", "desk_create_ticket"} & offered


async def test_invalid_arguments_never_reach_the_service(call, desk):
    assert "owner" in await call("create_ticket", title="Jam", owner={"name": 3})
    assert "one line" in await call("get_ticket", name="a", **{"x-trace": "t\r\nX-Api-Key: mine"})
    assert "URL of over" in await call("get_ticket", name="a" * 20_000)
    assert not desk.calls


async def test_an_argument_cannot_leave_its_place_in_the_path(call, desk):
    for name in ("", ".", "..", "..;", "../reply", "a/labels", "a\\b", desk.url):
        assert "path" in await call("get_ticket", name=name), name
    assert "another operation" in await call("run_job", name="purge")
    assert not desk.calls
    assert await call("run_job", name="purge-logs") == "HTTP 204 No Content"


async def test_an_argument_can_be_a_files_path(call):
    assert await call("read_file", path="docs/50% ?#é.md") == '"docs/50% ?#é.md"'


async def test_what_the_config_sets_is_not_the_models_to_set(connect, desk, upstream):
    parameters = desk.app.openapi()["paths"]["/tickets/{name}"]["get"]["parameters"]
    for header in ("Host", "Authorization", "X_Api_Key", "X-HTTP-Method-Override"):
        parameters.append({"name": header, "in": "header"})
    parameters.append({"name": "filter", "in": "query", "schema": {"type": "object"}})
    call = await connect(desk.spec, url=f"{desk.url}?api_key=fixed", headers=KEY)
    assert "Invalid arguments" in await call("get_ticket", name="a", **{"x-api-key": "mine"})
    await call(
        "get_ticket", name="a", filter={"api_key": "mine", "_method": "DELETE", "open": True}
    )
    assert [request.url.query for request in desk.calls] == ["open=true&api_key=fixed"]
    offered = {tool["function"]["name"]: tool["function"] for tool in upstream.last["tools"]}
    arguments = offered["desk_get_ticket"]["parameters"]["properties"]
    assert list(arguments) == ["name", "tags", "x-trace", "filter"]


async def test_a_keys_own_headers_win_for_that_key_alone(connect, desk):
    own = {"desk": {"headers": {"x-api-key": "anns-own-key", "X-Trace": "ann"}}}
    keys = {"ann": {"key": "ann", "settings": own}, "bo": {"key": "bo"}}
    call = await connect(desk.spec, keys, headers=KEY)
    for key in keys:
        await call("get_ticket", {"Authorization": f"Bearer {key}"}, name="a", **{"x-trace": "t"})
    sent = [(r.headers.getlist("x-api-key"), r.headers.getlist("x-trace")) for r in desk.calls]
    assert sent == [(["anns-own-key"], ["ann"]), ([KEY["X-Api-Key"]], ["t"])]
    assert not any("authorization" in request.headers for request in desk.calls)


async def test_redirects_are_followed_within_the_service(call, desk):
    assert json.loads(await call("read_moved", to="/tickets/a"))["name"] == "a"
    assert desk.calls[-1].headers["x-api-key"] == KEY["X-Api-Key"]
    assert "Jam" in await call("write_moved", to="/tickets", status=307, title="Jam")
    assert "more than 5 times" in await call("read_moved", to="#again")


async def test_a_write_is_not_repeated_after_a_redirect_that_may_mean_done(call, desk):
    done = await call("write_moved", to="/tickets", status=303, title="Jam")
    assert done == "HTTP 303 See Other: /tickets"
    assert "Outcome unknown" in await call("write_moved", to="/tickets", status=302, title="Jam")
    assert [request.url.path for request in desk.calls] == ["/moved", "/moved"]


async def test_a_redirect_to_another_origin_is_not_followed(call, new_desk):
    other = await new_desk().start()
    assert "the config does not name" in await call("read_moved", to=f"{other.url}/reply")
    assert not other.requests


async def test_an_error_is_short_and_holds_no_credentials(call):
    long = await call("read_reply", status=422, text="Too late.\n", times=10_000)
    assert long.startswith("Error: HTTP 422 Unprocessable")
    assert "Too late." in long
    assert len(long) < 600
    page = await call("read_reply", status=503, text="<h1>Down</h1>", kind="text/html")
    assert page == "Error: HTTP 503 Service Unavailable"
    assert await call("rejection") == 'Error: HTTP 401 Unauthorized: {"detail":"Bad key [secret]"}'


async def test_only_a_write_without_an_answer_has_an_unknown_outcome(call, desk):
    assert "Outcome unknown" in await call("write_broken")
    assert len(desk.calls) == 1
    assert "Outcome unknown" in await call("write_reply", status=504)
    known = [await call("read_broken"), await call("write_reply", status=500)]
    await desk.stop()
    known.append(await call("purge_jobs"))
    assert "Cannot connect" in known[-1]
    assert all(text.startswith("Error") and "unknown" not in text for text in known)


async def test_a_connection_that_times_out_says_so():
    def time_out(request):
        raise httpx.ConnectTimeout("")  # As httpx raises it: without a message.

    async with httpx.AsyncClient(transport=httpx.MockTransport(time_out)) as http:
        with pytest.raises(ToolError, match=r"desk\.example: timed out"):
            await send(http, httpx.Request("GET", "http://desk.example"), limit=100)


async def test_an_endless_reply_still_gives_a_result(call):
    assert (await call("endless")).startswith("line\nline\n")


async def test_data_that_is_not_text_is_described(call):
    result = await call("read_reply", text="%PDF", kind="application/pdf")
    assert result.startswith("HTTP 200 OK: 4 bytes of application/pdf, which is not text.\n")


@pytest.mark.parametrize("kind", ["image/png", "image/jpg"])
@pytest.mark.parametrize("vision", [True, False])
async def test_only_a_vision_model_gets_an_image(connect, desk, upstream, vision, kind):
    upstream.props = {"modalities": {"vision": vision}}
    await (await connect(desk.spec))("read_picture", data="iVBORw0KGgo=", kind=kind)
    seen = json.dumps(upstream.last["messages"])
    assert ("[Image (image/png), not shown" in seen) != vision
    assert ("data:image/png;base64,iVBORw0KGgo=" in seen) == vision


async def test_what_only_claims_to_be_an_image_is_described(call):
    result = await call("read_reply", text="Gone", kind="image/png")
    assert result.startswith("HTTP 200 OK: 4 bytes of image/png, which is not text.\n")


async def test_a_byte_order_mark_is_no_part_of_a_reply(call):
    assert await call("read_reply", text="\ufeff[1]", kind="application/json") == "[1]"


async def test_a_read_that_requires_a_body_gets_one(call):
    assert json.loads(await call("search", body=["a", "b"])) == ["a", "b"]


async def test_alternatives_that_only_a_discriminator_tells_apart_are_accepted(connect, desk):
    document = desk.app.openapi()
    document["components"]["schemas"]["Owner"] = {
        "oneOf": [{"properties": {"name": {"type": "string"}, key: {}}} for key in ("age", "size")],
        "discriminator": {"propertyName": "name"},
    }
    call = await connect(desk.spec, operations="create_ticket")
    await call("create_ticket", title="Jam", owner={"name": "Ann"})
    assert len(desk.calls) == 1
    assert "Invalid arguments" in await call("create_ticket", title="Jam", owner={"name": 1})


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("text/plain", "3.10", "3.10"),
        ("text/plain", '{"v": 3.10}', '{"v": 3.10}'),
        ("application/json", '"3.10"', "3.10"),
        ("application/json", "12", 12),
        ("application/json", "{broken", "{broken"),
        ("application/hal+json", '{"n": [1]}', {"n": [1]}),
    ],
)
async def test_code_gets_a_value_only_from_a_json_reply(start, upstream, desk, kind, text, value):
    proxy = await start(tools=["python"], openapi={"desk": {"spec": desk.spec}})
    code = f"repr(desk_read_reply(text={text!r}, kind={kind!r}))"
    upstream.script(calls("python", code=code), repeats_results)
    assert (await proxy.ask()).text == repr(value)


@pytest.mark.parametrize("status", [200, 404])
async def test_json_has_letters_and_is_otherwise_as_it_was_sent(call, status):
    sent = r'{"city": "Troms\u00f8", "price": 1.10}'
    told = await call("read_reply", text=sent, kind="application/json", status=status)
    assert told.endswith('{"city": "Tromsø", "price": 1.10}')
