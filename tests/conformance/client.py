"""What the suite runs as its client: `python client.py UPSTREAM FOLDER LOGIN SERVER_URL`.

It starts toolhop with the scenario's server as a source, and calls the tools through the tool API.
With a `LOGIN` of `user` or `shared`, it signs in whenever toolhop asks for that.
"""

import asyncio
import json
import os
import re
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import aiohttp
from yarl import URL

from toolhop.cli.demo.servers import free_port
from toolhop.config.loading import load_config
from toolhop.process.serving import running

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}
METADATA_DOCUMENT = "https://conformance-test.local/client-metadata.json"  # It is never fetched.
MOST_SIGN_INS = 3


async def main(upstream, folder, login, url):
    login = None if login == "none" else login
    async with aiohttp.ClientSession() as http:
        entry = {"url": url, "login": login}
        client = {key: CONTEXT[key] for key in ("client_id", "client_secret") if key in CONTEXT}
        if os.environ["MCP_CONFORMANCE_SCENARIO"] == "auth/basic-cimd":
            client = {"client_id": METADATA_DOCUMENT}
        if client:
            entry["oauth"] = client | {"issuer": await issuer_of(http, URL(url))}
        port = free_port()
        config = {"port": port, "upstream": upstream, "tools": [], "store": "toolhop.db"}
        config |= {"public_url": f"http://127.0.0.1:{port}", "mcpServers": {"s": entry}}
        file = Path(folder, "toolhop.yaml")
        file.write_text(json.dumps(config))
        async with running(load_config(file, {})) as (proxy, _):
            for _ in range(MOST_SIGN_INS):
                if not await needs_sign_in(http, proxy) or not login:
                    return
                if not await (as_user(http, proxy) if login == "user" else for_all(http, file)):
                    return


async def needs_sign_in(http, proxy):
    """Call the tools, and return whether toolhop asked for a sign-in."""
    listing = await (await http.get(f"{proxy}/tools")).json()
    print(said := str(listing["sources"]))
    schemas = {t["name"].removeprefix("s_"): t["parameters"] for t in listing["tools"]}
    for name, arguments in calls(schemas):
        reply = await http.post(f"{proxy}/tools/s_{name}", json=arguments)
        print(name, reply.status, text := await reply.text())
        said += text
    return "sign_in_required" in said or "toolhop login" in said


async def as_user(http, proxy):
    link = (await (await http.post(f"{proxy}/accounts/s/link")).json())["link"]
    print(page := await (await http.get(link)).text())
    if code := re.search(r"<code[^>]*>(.+?)</code>", page):
        return (await http.post(f"{proxy}/accounts/s/code", json={"code": code[1]})).ok
    return False


async def for_all(http, file):
    command = sys.executable, "-m", "toolhop", "login", "s", "--no-browser", "-c", file
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stderr=PIPE)
    async for line in process.stderr:
        print(text := line.decode().strip())
        if text.startswith("http"):
            back = (await http.get(text, allow_redirects=False)).headers["Location"]
            process.stdin.write(f"{back}\n".encode())
    if await process.wait():
        return False
    await asyncio.sleep(2)  # The server looks for a new sign-in twice a second.
    return True


async def issuer_of(http, url):
    """An owner writes the issuer in the config, but the scenario's port is new each time."""
    reply = await http.get(url.with_path(f"/.well-known/oauth-protected-resource{url.path}"))
    return (await reply.json())["authorization_servers"][0]


def calls(schemas):
    """The calls that the scenario asks for, or else one to each tool."""
    if "toolCalls" in CONTEXT:
        return [(call["name"], call["arguments"]) for call in CONTEXT["toolCalls"]]
    if "json_schema_echo" in schemas:
        return [("json_schema_echo", {"schema": schemas["json_schema_2020_12_tool"]})]
    return [(name, sample(schema)) for name, schema in schemas.items()]


def sample(schema):
    return {name: SAMPLES[each["type"]] for name, each in schema.get("properties", {}).items()}


asyncio.run(main(*sys.argv[1:]))
