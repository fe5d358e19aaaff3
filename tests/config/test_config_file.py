import json
import re
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import get_origin

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.client import assistant, user
from tests.support.upstream import calls, says, tool_results
from toolhop.config.loading import explain, load_config
from toolhop.config.partial import read_valid_parts
from toolhop.config.settings import Config, section_in
from toolhop.errors import BadSettings, SetupError

GIT = {"mcpServers": {"git": {"command": "uvx", "args": ["mcp-server-git"], "env": {"A": "🙂"}}}}
quick = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def load(text, **flags):
    Path("toolhop.yaml").write_bytes(text.encode())
    return load_config(None, flags)


def report(text, **flags):
    with pytest.raises(SetupError) as caught:
        load(text, **flags)
    return str(caught.value)


def test_no_file_means_the_defaults():
    config = load_config(None, {"port": None})
    assert (config.host, config.port) == ("127.0.0.1", 8081)
    assert config.upstream[0].url == "http://localhost:8080/v1"


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "limits:\nkeys:\n  # none yet\n"])
def test_a_file_that_says_nothing_means_the_defaults(text):
    defaults = load_config(None, {})
    assert load(text) == defaults


def test_a_named_file_must_exist():
    with pytest.raises(SetupError, match=r"Cannot read gone\.yaml: No such file"):
        load_config(Path("gone.yaml"), {})


def test_a_variable_can_name_the_file(monkeypatch):
    Path("other.yaml").write_text("port: 7")
    monkeypatch.setenv("TOOLHOP_CONFIG", "other.yaml")
    assert load("port: 1").port == 7


def test_flags_beat_variables_which_beat_the_file(monkeypatch):
    monkeypatch.setenv("TOOLHOP_PORT", "2")
    monkeypatch.setenv("TOOLHOP_HOST", "::1")
    monkeypatch.setenv("TOOLHOP_LIMITS_ROUNDS", "3")
    config = load("{port: 1, host: a, preamble: hide, limits: {rounds: 1, calls: 5}}", port=0)

    assert (config.port, config.host, config.preamble) == (0, "::1", "hide")
    assert (config.limits.rounds, config.limits.calls) == (3, 5)


@pytest.mark.parametrize(
    ("value", "tools"),
    [
        ("clock, get_current_weather", ("clock", "get_current_weather")),
        ("none", ()),
        ("", ("web",)),
    ],
)
def test_a_variable_lists_with_commas(monkeypatch, value, tools):
    monkeypatch.setenv("TOOLHOP_TOOLS", value)
    assert load("tools: [web]").tools == tools


def test_a_variable_for_one_setting_leaves_its_section_switched_off(monkeypatch):
    monkeypatch.setenv("TOOLHOP_MEMORY_DAYS", "2")
    memory = load("memory: false").memory
    assert (memory.enabled, memory.days) == (False, 2)


def test_the_service_link_that_kubernetes_sets_is_not_a_port(monkeypatch):
    monkeypatch.setenv("TOOLHOP_PORT", "tcp://10.0.0.7:8081")
    assert load("port: 9").port == 9


def test_another_upstream_does_not_get_the_files_key():
    config = load("upstream: {url: 'http://a:1', api_key: '${UNSET}'}", upstream=["http://b:2"])
    assert [(each.url, each.api_key) for each in config.upstream] == [("http://b:2/v1", "")]


def test_paths_start_at_the_file_but_those_of_flags_at_the_working_folder(tmp_path):
    file = Path("etc/toolhop.yaml")
    (file.parent / "kit").mkdir(parents=True)
    file.write_text("tools: [clock, a.py, kit]\nstore: s.db")

    from_file = load_config(file, {})
    assert from_file.tools == ("clock", f"{tmp_path}/etc/a.py", f"{tmp_path}/etc/kit")
    mixed = load_config(file, {"tools": ["a.py"]})
    assert (mixed.tools, mixed.store) == ((f"{tmp_path}/a.py",), f"{tmp_path}/etc/s.db")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a ${WORD} b", "a x: [${OTHER} b"),
        ("${UNSET:-http://a:1}", "http://a:1"),
        ("${EMPTY:-default}", "default"),
        ("${EMPTY}${UNSET:-}", ""),
        ("$${WORD} costs $5 or $$6", "${WORD} costs $5 or $$6"),
    ],
)
def test_variables_expand_once_and_stay_text(monkeypatch, written, meant):
    monkeypatch.setenv("WORD", "x: [${OTHER}")
    monkeypatch.setenv("EMPTY", "")
    assert load(f"# ${{UNSET}}\nmodels:\n  m:\n    system: {written}").models["m"].system == meant


def test_text_that_looks_like_a_number_or_date_keeps_its_spelling():
    config = load(
        "keys: {007: {key: 0123}}\n"
        "mcpServers: {a: {command: x, args: [1.10, 1e3, 2030-01-02, no, true]}}\n"
        "settings: {mine: {count: 3, share: 0.50, pin: 0123, country: NO, on: true}}"
    )
    assert config.keys["007"].key == "0123"
    assert config.mcp_servers["a"].args == ("1.10", "1e3", "2030-01-02", "no", "true")
    assert config.settings == {
        "mine": {"count": 3, "share": 0.5, "pin": "0123", "country": "NO", "on": True}
    }


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize(
    "around", ["{}", "\ufeff{}", "port: 8081\n\n{}\n", "{}\nport: 8081\n", "port: 8081\n{}\nhosts:"]
)
def test_pasted_json_works_as_it_is(around, indent, line_end):
    text = around.format(json.dumps(GIT, indent=indent)).replace("\n", line_end)
    assert load(text).mcp_servers["git"].env == {"A": "🙂"}


def test_the_servers_of_several_pasted_blocks_add_up():
    other = {"mcpServers": {"wiki": {"url": "https://wiki.example/mcp"}}}
    text = f"mcpServers:\n  a: {{command: a}}\n{json.dumps(GIT, indent=2)}\n{json.dumps(other)}"
    assert list(load(text).mcp_servers) == ["a", "git", "wiki"]


def test_anchors_and_merges_work():
    keys = load("keys:\n  a: &base {key: one, rate: 1/day}\n  b: {key: two, <<: *base}").keys
    assert (keys["b"].key, keys["b"].rate) == ("two", "1/day")


def test_all_problems_are_reported_at_once_in_the_files_order():
    text = """\
upstream: localhost:8080
limits:
  tool_seconds: 0
  round: 3
mcpservers: {}
keys:
  alice:
    key: ${NO_SUCH_VARIABLE}
  bob: {admin: true}
origins:
  - https://a.example
  - "*"
port: 1
port: 2
"""
    assert report(text).splitlines() == [
        "toolhop.yaml has 8 problems:",
        '  line 1, upstream: "localhost:8080" has no scheme. Write "http://localhost:8080".',
        "  line 3, limits.tool_seconds: must be greater than 0.",
        '  line 4, limits.round: unknown setting. Did you mean "rounds"?',
        '  line 5, mcpservers: unknown setting. Did you mean "mcpServers"?',
        "  line 8, keys.alice.key: the variable NO_SUCH_VARIABLE is not set.",
        "  line 9, keys.bob.key: is required.",
        '  line 12, origins.1: "*" would let any web page run your tools. List each origin.',
        "  line 14, port: given twice; the first is on line 13.",
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("port: ${UNSET}", "line 1, port: the variable UNSET is not set."),
        ("upstream: ${UNSET}", "line 1, upstream: the variable UNSET is not set."),
        ("host: ${my host}", "line 1, host: write ${NAME} or"),
        ("port: eighty", "line 1, port: expected a whole number."),
        ("limits: {tool_seconds: inf}", "line 1, limits.tool_seconds: must be a finite number."),
        (
            "upstream:\n  url: http://a\n  apikey: x",
            "line 3, upstream.apikey: unknown setting. Did",
        ),
        ("models: {m: {colour: 1}}", "line 1, models.m.colour: unknown setting. Known: model, to"),
        ("keys:\n  a:\n    key: x\n    tools:\n    # - clock", "line 4, keys.a.tools: is blank."),
        ("keys: {a: {key: x}, b: {key: x}}", "line 1, keys: a and b have the same secret."),
        ("keys: {a: {key: two words}}", "line 1, keys.a.key: must be one word"),
        ("keys: {a: {key: '${UNSET:-}'}}", "line 1, keys.a.key: cannot be empty."),
        ("host: a..b", "line 1, host: expected one exact name"),
        ("host: ''", "line 1, host: cannot be empty."),
        ("host: http://0.0.0.0", "line 1, host: expected one exact name"),
        ("store: none", "line 1, store: toolhop needs a store"),
        ("store: ':memory:'", "line 1, store: toolhop needs a store"),
        ("upstream: []", "line 1, upstream: cannot be empty."),
        ("limits:\n\trounds: 3", "line 2: not valid YAML"),
        ("\ntools: [a, b\nport: 1", "line 3: not valid YAML"),
        ("port: 1\n---\nport: 2", "line 2: not valid YAML"),
        ("\nhost: a\x00", "line 2: a control character"),
        ("- clock", "line 1: expected settings"),
        ("keys: {a: {key: x, tools: [*]}}", "line 1: not valid YAML"),
    ],
)
def test_one_mistake_is_one_problem_with_its_line(text, problem):
    assert report(text).startswith(f"toolhop.yaml has 1 problem:\n  {problem}")


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("host:\xa0a\nport: 1", "no-break space"),
        ("```yaml\nport: 1\n```", "Remove the ``` lines"),
        ("{\n  // mine\n  port: 1\n}", "Comments start with"),
        ("keys: {a: {key: ${KEY}}}", 'put "${NAME}" in quotes'),
        ("confirm: [*_reset]", "Put a glob"),
        ("limits:\n\trounds: 3", "not tabs"),
    ],
)
def test_a_common_slip_in_the_syntax_comes_with_its_fix(text, hint):
    assert hint in report(text)


def test_a_bad_flag_or_variable_is_named(monkeypatch):
    monkeypatch.setenv("TOOLHOP_LIMITS_ROUNDS", "many")
    assert report("preamble: no", port=70000).splitlines() == [
        "The configuration has 3 problems:",
        "  --port: must be less than or equal to 65535.",
        "  TOOLHOP_LIMITS_ROUNDS: expected a whole number.",
        "  toolhop.yaml line 1, preamble: must be 'auto', 'show' or 'hide'.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "keys: {a: {key: [hunter2]}}",
        "keys: {a: hunter2}",
        "keys: {a: {key:hunter2}}",
        "keys:\n  a:\n    key: *hunter2",
        "keys:\n  a:\n    key: !hunter2",
        "keys:\n  a:\n    key: !hunter2!x",
        'keys:\n  a:\n    key: "hunter2',
        "upstream: user:hunter2@host:8080",
        "upstream: http://user:hunter2/",
        "upstream: ${SECRET}:1",
        "origins: [hunter2]",
        "port: ${SECRET}",
    ],
)
def test_a_report_never_shows_a_secret(monkeypatch, text):
    monkeypatch.setenv("SECRET", "hunter2")
    assert "hunter2" not in report(text)


def test_a_later_problem_is_traced_to_its_line_or_flag():
    flags = {"tools": ["wether"]}
    load("confirm:\n  - a\n  - b\npinned: c", **flags)
    error = BadSettings([(("pinned", 0), "z."), (("confirm", 1), "y."), (("tools", 0), "x.")])

    assert str(explain(error, None, flags)).splitlines()[1:] == [
        "  --tools: x.",
        "  toolhop.yaml line 3, confirm.1: y.",
        "  toolhop.yaml line 4, pinned: z.",
    ]


DOUBLINGS = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (2**20 + 1), "larger than 1 MiB"),
        ("settings: " + "[" * 40 + "]" * 40, "32 levels"),
        ("settings: " + "[" * 100_000, "32 levels"),
        ("settings: &self {a: *self}", "32 levels"),
        ("a0: &a0 x\n" + DOUBLINGS, "100,000 values"),
        (f"a0: &a0 {'x' * 50_000}\n" + DOUBLINGS, "4 MiB"),
    ],
    ids=["size", "depth", "brackets", "cycle", "aliases", "long aliases"],
)
def test_a_file_past_a_limit_is_refused(text, limit):
    assert limit in report(text)


def test_a_file_that_is_not_utf8_is_refused():
    Path("toolhop.yaml").write_text("port: 1", encoding="utf-16")
    with pytest.raises(SetupError, match="not UTF-8"):
        load_config(None, {})


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**20), 10**20)
    | st.text().filter(lambda t: "${" not in t),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@quick
@given(JSON, st.sampled_from([None, 2, "\t"]))
def test_any_json_value_survives_as_a_setting(value, indent):
    text = json.dumps({"settings": {"mine": {"value": value}}}, indent=indent)
    assert load(text).settings["mine"]["value"] == value


PIECES = [
    *("upstream", "keys", "tools", "limits", "mcpServers", "memory", "url", "oauth", "store", "a"),
    *(": ", ": ", "\n", "\n  ", "\t", "- ", "? ", ", ", "1", "~x", "<<", "&a ", "*a", "!!set "),
    *("[", "]", "{", "}", '"', "${", "|", "%YAML 1.3\n", "---\n", '"\\UFFFFFFFF"', '"\\0"'),
]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_config_or_a_report(text):
    with suppress(SetupError):
        assert Path(load(text).store).is_absolute()


def pasted(**fields):
    return load(json.dumps({"mcpServers": {"git": {"command": "uvx", **fields}}})).mcp_servers[
        "git"
    ]


def test_what_other_mcp_clients_write_is_read(monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    env = {"TOKEN": "${env:TOKEN}", "UNSET": None}
    server = pasted(type="local", tools=["*"], disabledTools=[], enabled=True, env=env)
    assert (server.type, server.env, server.disabled) == ("stdio", {"TOKEN": "secret"}, False)
    assert pasted(enabled=False).disabled and pasted(enabled=True, disabled=True).disabled


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tools": ["status"]}, "git.tools: .* under `keys` or `models`"),
        ({"tools": []}, "under `keys` or `models`"),
        ({"includeTools": ["status"]}, "under `keys` or `models`"),
        ({"envFile": ".env"}, "git.envFile: .* under `env`"),
        ({"env": {"TOKEN": "${input:token}"}}, "git.env.TOKEN: .* Set a variable"),
    ],
)
def test_what_cannot_be_taken_from_other_mcp_clients_is_refused_with_advice(fields, message):
    with pytest.raises(SetupError, match=message):
        pasted(**fields)


def test_a_later_document_of_an_unknown_yaml_version_is_a_plain_error(tmp_path):
    file = tmp_path / "toolhop.yaml"
    file.write_text("port: 1\n%YAML 9.9\n---\nhost: a\n")
    with pytest.raises(SetupError, match="not valid YAML"):
        load_config(file, {})


def numbers(section=Config, path=()):
    """The way to each setting that takes a number."""
    for name, field in section.model_fields.items():
        key = (*path, field.alias or name)
        if inner := section_in(field.annotation):
            named = ("a",) if get_origin(field.annotation) is dict else ()
            yield from numbers(inner, key + named)
        elif re.search(r"\b(int|float)\b", str(field.annotation)):
            yield key


@pytest.mark.parametrize("key", list(numbers()), ids=".".join)
def test_true_is_not_a_number(key):
    text = reduce(lambda inner, name: f"{{{name}: {inner}}}", reversed(key), "true")
    assert f"{'.'.join(key)}: expected a number." in report(text)


async def test_a_huge_amount_means_no_limit(start, upstream):
    kept = {"days": 1e305, "max_mb": 1e305}
    limits = dict.fromkeys(("tool_seconds", "answer_seconds", "request_mb"), 1e305)
    proxy = await start(memory=kept, audit=kept, limits=limits)
    upstream.script(calls("now"), says("Noon."), says("Bye."))
    await proxy.ask("When?")
    await proxy.ask([user("When?"), assistant("Noon."), user("Thanks.")])
    assert tool_results(upstream.last) == ["noon"]


def test_a_server_called_settings_keeps_the_spelling_of_its_numbers():
    config = load(
        "mcpServers: {settings: {command: x, args: [1.10]}}\n"
        "keys: {a: {key: x, settings: {mine: {share: 0.50}}}}"
    )
    assert config.mcp_servers["settings"].args == ("1.10",)
    assert config.keys["a"].settings == {"mine": {"share": 0.5}}


def test_an_origin_is_kept_as_a_browser_sends_it():
    config = load("origins: ['https://A.example:443/', 'http://b:80', 'http://c:443']")
    assert config.origins == ("https://a.example", "http://b", "http://c:443")


@pytest.mark.parametrize("host", ["https://toolhop.lan", "*.lan", "a.lan, b.lan"])
def test_a_host_name_that_no_request_could_have_is_refused(host):
    assert "hosts.0: expected one exact name" in report(f"hosts: ['{host}']")


@pytest.mark.parametrize("owner", ["keys: {hr: {key: k, %s}}", "groups: {hr: {%s}}"])
def test_a_number_stays_a_number_in_a_keys_or_groups_settings(owner):
    config = load(owner % "settings: {payroll: {limit: 5, share: 0.5}}")
    entry = (config.keys or config.groups)["hr"]
    assert entry.settings == {"payroll": {"limit": 5, "share": 0.5}}


def test_several_names_without_brackets_are_not_read_as_one():
    assert "line 3, groups.hr.members: put a list in brackets" in report(
        "groups:\n  hr:\n    members: ann, bob"
    )
    assert load('groups: {hr: {members: ["cn=a,ou=b"]}}').groups["hr"].members == ("cn=a,ou=b",)


SIGN_IN = "mcpServers: {notes: {url: 'https://notes.example', login: user}}\n"
PUBLIC = "public_url: https://tools.example\n"
OIDC = "oidc: {issuer: 'https://login.example', audience: toolhop}\n"


def test_a_conflict_between_two_settings_is_a_whole_sentence():
    assert report(SIGN_IN).splitlines()[1].startswith("  notes has `login: user`")


@pytest.mark.parametrize(
    ("before", "after", "new_key"),
    [("", SIGN_IN, ""), (SIGN_IN + PUBLIC, SIGN_IN, ""), (OIDC, OIDC, "oidc: {key: c}")],
)
def test_a_conflict_between_two_settings_does_not_hold_up_a_revocation(before, after, new_key):
    last = load(before + "keys: {ann: {key: a}, bob: {key: b}}")
    saved = after + "confirm: [clock]\nkeys: {ann: {key: a}, " + new_key + "}"
    valid = read_valid_parts(Path("toolhop.yaml"), saved.encode(), {}, last)
    assert ([*valid.keys], valid.confirm) == (["ann"], ("clock",))


@pytest.mark.parametrize(
    "url", ["https://u:p@t.example", "https://t.example/?a", "https://t.example#"]
)
def test_a_public_url_that_would_spoil_links_is_refused(url):
    assert "line 1, public_url: expected no login, query" in report(f"public_url: {url}")


def test_variables_can_name_the_identity_provider(monkeypatch):
    monkeypatch.setenv("TOOLHOP_OIDC_ISSUER", "https://login.example")
    monkeypatch.setenv("TOOLHOP_OIDC_AUDIENCE", "toolhop,api")
    oidc = load("").oidc
    assert (oidc.issuer, oidc.audience) == ("https://login.example", ("toolhop", "api"))
