"""`toolhop login` signs in once for all callers."""

import asyncio
import os
import re
from asyncio.subprocess import PIPE

import pytest
from mcp.shared.auth import OAuthClientInformationFull

from tests.accounts.people import fetch, team, to_callback
from tests.cli.command import run
from tests.support.client import eventually
from tests.support.process import COMMAND
from tests.support.upstream import calls, repeats_results
from toolhop.cli.demo.servers import free_port
from toolhop.config.loading import load_config
from toolhop.errors import SetupError


async def login(file, *flags, paste=str):
    """Run the command, and be its user. Return its exit code and all that it printed."""
    env = os.environ | {"BROWSER": "true"}
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(
        COMMAND, "login", "notes", "-c", file, *flags, env=env, **pipes
    )
    output = ""
    async for line in process.stdout:
        output += line.decode()
        if url := re.search(r"http\S+code_challenge\S+", line.decode()):
            back = await to_callback(url[0], "owner")
            if "--no-browser" in flags:
                process.stdin.write(f"{paste(back)}\n".encode())
            else:
                await fetch(back)
    return await process.wait(), output


async def call(proxy, name):
    async with proxy.http.post(f"/tools/notes_{name}", json={}) as reply:
        return await reply.text()


async def listed(proxy):
    async with proxy.http.get("/tools") as reply:
        return await reply.json()


async def has_tools(proxy):
    return (await listed(proxy))["tools"]


async def test_a_pasted_entry_says_what_to_do_and_the_server_follows(notes, start, write_config):
    config = {"tools": [], "mcpServers": {"notes": {"url": notes.url}}, "unattended": ["*"]}
    proxy, file = await start(**config), write_config(**config)
    [source] = (await listed(proxy))["sources"]
    assert "Run `toolhop login notes`" in source["problem"]

    status, output = await login(file)
    assert status == 0 and "Signed in to notes." in output
    await eventually(lambda: has_tools(proxy))
    assert await call(proxy, "read_notes") == '"Notes of owner: none"'

    assert "more permissions" in await call(proxy, "erase_notes")
    assert (await login(file, "--no-browser"))[0] == 0
    assert await call(proxy, "erase_notes") == '"Erased."'

    assert "revoked" in (await login(file, "--sign-out"))[1]
    assert "`toolhop login notes`" in await call(proxy, "read_notes")


@pytest.mark.parametrize(
    ("paste", "said"),
    [
        (lambda url: url.removeprefix("http://"), "Signed in to notes."),
        (lambda url: f'"{url}"', "Signed in to notes."),
        (lambda url: re.search(r"code=(\w+)", url)[1], "paste the whole address"),
        (lambda url: "", "paste the whole address"),
    ],
)
async def test_a_pasted_address_is_read_as_people_copy_it(notes, write_config, paste, said):
    file = write_config(tools=[], mcpServers={"notes": {"url": notes.url}})
    assert said in (await login(file, "--no-browser", paste=paste))[1]


async def test_a_client_that_is_registered_beforehand(notes, write_config):
    entry, port = {"url": notes.url, "login": "shared"}, str(free_port())
    notes.failing["/register"] = 403
    status, output = await login(write_config(mcpServers={"notes": entry}), "--port", port)
    assert status == 1
    issuer, address = re.search(r"(\S+) does not let.*address (\S+),", output).groups()

    client = {"client_id": "ours", "client_secret": "the-client-secret"}
    notes.provider.clients["ours"] = OAuthClientInformationFull(
        **client,
        redirect_uris=[address],
        scope="notes",
        token_endpoint_auth_method="client_secret_post",
    )
    entry["oauth"] = client | {"issuer": issuer}
    assert (await login(write_config(mcpServers={"notes": entry}), "--port", port))[0] == 0
    assert [token.client_id for token in notes.provider.access.values()] == ["ours"]


@pytest.mark.parametrize(
    ("entry", "config", "problem"),
    [
        ({"login": "user"}, {"public_url": None}, "needs `public_url`"),
        ({"login": "all"}, {}, "shared"),
        ({"login": "user", "headers": {"authorization": "x"}}, {}, "either `login` or"),
        ({"login": "user", "headers": {"X-User": "${caller:user}"}}, {}, "the sign-in says who"),
        ({"login": "shared", "url": None, "command": "x"}, {}, "`login` needs `url`"),
        ({"oauth": {"client_id": "a", "issuer": "https://a.test"}}, {}, "needs a `client_secret`"),
        ({}, {"encryption_key": "short"}, "encryption_key"),
    ],
)
async def test_a_wrong_setting_is_explained(notes, write_config, entry, config, problem):
    servers = {"notes": {"url": notes.url} | entry}
    with pytest.raises(SetupError, match=problem):
        load_config(write_config(**team(notes, mcpServers=servers, **config)), {})


async def test_eval_uses_the_shared_sign_in(notes, upstream, write_config, tmp_path):
    file = write_config(tools=[], mcpServers={"notes": {"url": notes.url, "login": "shared"}})
    assert (await login(file))[0] == 0
    (tmp_path / "cases.yaml").write_text("- {ask: Read, answer: Notes of owner}")
    upstream.script(calls("notes_read_notes"), repeats_results)
    words = "eval", "cases.yaml", "-c", str(file), "--run", "notes"
    done = await asyncio.to_thread(run, tmp_path, *words)
    assert done.returncode == 0, done.stdout + done.stderr
