import subprocess
import sys

import pytest

from toolhop.errors import SetupError


@pytest.mark.parametrize(
    ("source", "settings", "told"),
    [
        ("clock", {"timezone": "Mars/Olympus"}, "Unknown time zone 'Mars/Olympus'"),
        ("demo_weather", {"temperature": 3}, "demo_weather has none"),
        ("weather", {"key": "s3cret"}, "unknown field `key`. The settings are: owm_api_key"),
        ("weather", {"owm_url": "localhost:80"}, "owm_url"),
        ("python", {"seconds": 0}, "seconds"),
        ("web", {"allowed_addresses": ["wiki.lan"]}, "'wiki.lan' in allowed_addresses"),
    ],
)
async def test_a_bad_setting_stops_the_start(offer, source, settings, told):
    with pytest.raises(SetupError) as raised:
        await offer(source, **settings)
    assert told in str(raised.value)
    assert "s3cret" not in str(raised.value)


async def test_web_without_its_extra_says_what_to_install(offer, monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    with pytest.raises(SetupError, match="`web` extra"):
        await offer("web")


@pytest.mark.parametrize(
    ("source", "note"), [("weather", "non-commercial use only"), ("demo_weather", "made up")]
)
async def test_what_the_owner_must_know_is_said_at_start(spawn, source, note):
    proxy = await spawn(tools=[source])
    proxy.process.terminate()
    assert note in (await proxy.process.stdout.read()).decode() + proxy.log


def test_the_default_tools_import_nothing_heavy():
    code = (
        "import sys; from toolhop_tools import clock, python, weather;"
        "print({'httpx', 'pydantic_monty', 'trafilatura'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_server_imports_no_library_of_a_feature_that_is_not_in_use():
    code = (
        "import sys, toolhop.cli, toolhop.process.serving;"
        "print({'cryptography', 'jwt', 'mcp', 'opentelemetry', 'valkey'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
