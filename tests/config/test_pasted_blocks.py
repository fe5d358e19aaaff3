"""JSON with comments, and the blocks that READMEs give for other MCP clients."""

import json
from pathlib import Path

import pytest

from tests.config.test_config_file import load, report
from toolhop.config.partial import read_valid_parts

ARGS = ["notes", "--read-only"]
LOCAL = {"command": "npx", "args": ARGS, "env": {"TOKEN": "t0ken"}}
REMOTE = {"url": "https://wiki.example/mcp", "headers": {"X-Token": "t0ken"}}
OPENCODE = {"type": "local", "command": ["npx", *ARGS], "environment": {"TOKEN": "{env:TOKEN}"}}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "comment", ["// your folder", "//it's: [#1]", '// "--write",', "/* a\n  } b */", "/**/"]
)
@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"s": {"command": "npx", "args": ["notes", @\n "--read-only"]}}}',
        '@\n{ @\n\t"mcpServers": {"s": {"command": "npx",@\n"disabled": false@\n,'
        '"args": [@\n"notes" @\n, "--read-only", @\n], }}} @\n@\n',
        'port: 1\n@\n{"mcpServers": {"s": {"command": "npx", "args": ["notes", @\n"--read-only"]}}}'
        "\n@\nhost: a\n",
        '{"mcpServers": {"s": {"command": "npx", "args": ["notes", "--read-only"]}}} @',
        '{"mcpServers"\n:{"s" @\n: {"command"\n:"npx", "args":@\n["notes", "--read-only"]}}}',
        '{"mcpServers": {"s": {"command": "npx", "args":@\n["notes", "--read-only"]}}}',
        'mcpServers:\n  s:\n    command: npx\n    args: ["notes", @\n      "--read-only"] @\n',
    ],
)
def test_comments_in_json_are_ignored(text, comment, line_end):
    server = load(text.replace("@", comment).replace("\n", line_end)).mcp_servers["s"]
    assert (server.command, list(server.args)) == ("npx", ARGS)


def test_text_that_only_looks_like_a_comment_is_kept():
    config = load(
        "models:\n"
        '  a:\n    system: |\n      {"a": 1 // one\n      }\n'
        "  b: {system: 'Cite as [1] // so'}\n"
        "mcpServers:\n"
        "  s: {command: x, args: [http://a//b, /*/logs/*, //host/share]}\n"
        '  t: {"command": "x", "args": ["a // b", "/* c */", "\\" // d"]} // e\n'
    )
    assert config.models["a"].system == '{"a": 1 // one\n}\n'
    assert config.models["b"].system == "Cite as [1] // so"
    assert config.mcp_servers["s"].args == ("http://a//b", "/*/logs/*", "//host/share")
    assert config.mcp_servers["t"].args == ("a // b", "/* c */", '" // d')


@pytest.mark.parametrize(
    "args", ["notes, // mine\n", "notes, //mine\n", "notes, /* a */", "notes, /*a*/", "a /*b*/,"]
)
def test_a_json_comment_among_yaml_is_refused(args):
    text = f"mcpServers:\n  s:\n    command: x\n    args: [{args}      --read-only]"
    assert "line 4: Comments start with" in report(text)


def test_a_problem_keeps_its_line_after_comments():
    text = '// a\n{/* b\nc */\n"servers": {"s": {\n"command": "x", // d\n"args": 1}}}'
    assert "line 6, mcpServers.s.args: expected a list." in report(text)


def test_a_key_that_is_commented_out_of_a_broken_file_is_revoked():
    text = '{"keys": {\n"ann": {"key": "a"},\n"bob": {"key": "b"}\n}}\n'
    last = load(text)
    for end in "port: [", "port: x", "":
        edited = text.replace('"bob"', '// "bob"') + end
        assert list(read_valid_parts(Path("toolhop.yaml"), edited.encode(), {}, last).keys) == [
            "ann"
        ]


FORMS = {
    "Claude Desktop": {"globalShortcut": "", "mcpServers": {"s": LOCAL}, "preferences": {"a": 1}},
    "Claude Code": {"mcpServers": {"s": LOCAL | {"alwaysLoad": True}}},
    "Roo Code": {"mcpServers": {"s": LOCAL | {"watchPaths": ["server.js"]}}},
    "nested transport": {"mcpServers": {"s": {"transport": LOCAL | {"type": "stdio"}}}},
    "VS Code": {"inputs": [], "servers": {"s": LOCAL | {"type": "stdio", "dev": {"watch": "*"}}}},
    "VS Code settings": {"mcp": {"inputs": [], "servers": {"s": LOCAL}}},
    "Zed": {"context_servers": {"s": LOCAL | {"source": "custom", "enabled": True}}},
    "early Zed": {
        "context_servers": {
            "s": {"command": {"path": "npx", "args": ARGS, "env": LOCAL["env"]}, "settings": {}}
        }
    },
    "OpenCode": {"$schema": "https://opencode.ai/config.json", "mcp": {"s": OPENCODE}},
    "OpenCode 2": {"mcp": {"servers": {"s": OPENCODE}}},
    "Continue": {
        "name": "Notes",
        "version": "0.0.1",
        "schema": "v1",
        "mcpServers": [LOCAL | {"name": "s", "connectionTimeout": 5000}],
    },
    "Codex as YAML": {"mcp_servers": {"s": LOCAL | {"startup_timeout_sec": 20}}},
}
REMOTE_FORMS = {
    "Gemini CLI": {"mcpServers": {"s": REMOTE | {"oauth": {"enabled": False}}}},
    "OpenCode, relative": {"mcp": {"s": REMOTE | {"headers": {"X-Token": "{file:t}"}}}},
    "OpenCode": {
        "mcp": {
            "s": REMOTE | {"type": "remote", "oauth": False, "headers": {"X-Token": "{file:./t}"}}
        }
    },
    "Continue": {
        "mcpServers": [
            {"name": "s", "url": REMOTE["url"], "requestOptions": {"headers": REMOTE["headers"]}}
        ]
    },
    "Codex": {"mcp_servers": {"s": {"url": REMOTE["url"], "http_headers": REMOTE["headers"]}}},
}


@pytest.mark.parametrize("around", ["{}", "mcpServers:\n  mine: {{command: x}}\n{}\nport: 1"])
@pytest.mark.parametrize(
    ("block", "meant"),
    [pytest.param(block, LOCAL, id=name) for name, block in FORMS.items()]
    + [pytest.param(block, REMOTE, id=f"remote {name}") for name, block in REMOTE_FORMS.items()],
)
def test_a_block_for_another_client_loads(monkeypatch, block, meant, around):
    monkeypatch.setenv("TOKEN", "t0ken")
    Path("t").write_text("t0ken\n")
    server = load(around.format(json.dumps(block, indent=2))).mcp_servers["s"]
    assert server.model_dump(mode="json", exclude_defaults=True, exclude={"cwd", "type"}) == meant


def entry(**fields):
    return json.dumps({"servers": {"s": {"command": "x", **fields}}})


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[mcp_servers.s]\ncommand = "x"', "line 1: this is TOML"),
        ('port: 1\n[mcp_servers."a b"]\nurl = "http://a"', "write mcpServers: {NAME: {command:"),
        (json.dumps({"notes": LOCAL}), "notes: write each MCP server as mcpServers:"),
        ("extensions:\n  notes: {cmd: npx}", "extensions: write each MCP server as"),
        ("mcpServers:\n  - uses: owner/block", "mcpServers: write each MCP server as"),
        (entry(args=["${workspaceFolder}"]), "Write the folder's path"),
        (entry(args=["${{ secrets.TOKEN }}"]), "write ${NAME}"),
        (entry(env={"TOKEN": "$MY_TOKEN"}), "env.TOKEN: write ${NAME}"),
        (entry(env={"BIN": "/opt/bin:$PATH"}), "env.BIN: write ${NAME}"),
        (entry(headers={"Authorization": "Basic $LOGIN"}), "Authorization: write ${NAME}"),
        (entry(oauth={"clientId": "a", "callbackPort": 1}), "write `login: shared`"),
        (entry(auth={"CLIENT_ID": "a"}), "write `login: shared`"),
        (entry(headersHelper="./token.sh"), 'Authorization: "Bearer ${NAME}"'),
        ('[[mcp_servers]]\nname = "s"', "line 1: this is TOML"),
        ('{"mcpServers": {}} /* open', "line 1: "),
        (entry(bearer_token_env_var="A"), 'Authorization: "Bearer ${NAME}"'),
        (entry(enabled_tools=["a"]), "under `keys` or `models`"),
        (entry(sandboxEnabled=True), "does not sandbox"),
        (entry(requestOptions={"headers": {}, "proxy": "http://a"}), "HTTPS_PROXY"),
        ('{"context_servers": {"s": {"settings": {"a": 1}}}}', "Zed extension"),
        ('{"mcp": {"s": {"url": "http://a"}}, "permission": {"s_*": "ask"}}', "permission: unkn"),
        ('"mcpServers": {\n  "s": {"command": "x"}\n},\n', "remove the comma"),
        ("version: 1\nmcpServers: {}", "version: unknown setting"),
    ],
)
def test_a_form_that_is_not_read_is_refused_with_advice(text, advice):
    assert advice in report(text)


def test_a_dollar_that_names_no_variable_is_kept():
    env = {"TOPIC": "$SYS/broker", "HASH": "$2b$12$PATH", "WORD": "pa$$PATH"}
    server = load(entry(env=env, args=["-c", "echo $PATH"])).mcp_servers["s"]
    assert (server.env, server.args) == (env, ("-c", "echo $PATH"))
