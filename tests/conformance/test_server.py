"""toolhop's `/mcp`, judged by the official conformance suite."""

from pathlib import Path

import pytest

from tests.conformance.suite import NEW, OLD, assert_passed, matches, run
from tests.mcp_in.mock import Mock

pytestmark = pytest.mark.clients

TOOLS = str(Path(__file__).with_name("tools.py"))
IN_BOTH = """tools-list tools-call-simple-text tools-call-image tools-call-error json-schema-2020-12
server-sse-multiple-streams dns-rebinding-protection tools-call-audio tools-call-embedded-resource
tools-call-mixed-content tools-call-with-progress"""
SCENARIOS = {
    OLD: f"{IN_BOTH} server-initialize server-session-lifecycle ping",
    NEW: f"""{IN_BOTH} server-stateless caching http-header-validation
    http-custom-header-server-validation""",
}
NOT_OFFERED = [
    *("resources-*", "sep-2164-resource-not-found", "prompts-*", "completion-*"),
    *("tools-call-with-logging", "logging-*"),
    *("tools-call-sampling", "tools-call-elicitation", "elicitation-*", "input-required-result-*"),
    *("tasks-*", "server-sse-polling"),
]
CHECKS_NOT_OFFERED = {
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
    # These need a tool that uses sampling or elicitation.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {"type": "string"}},
    "allOf": [{"anyOf": [{"required": ["address"]}, {"required": ["phone"]}]}],
    "if": {"required": ["address"]},
    "then": {"maxProperties": 1},
    "else": {"required": ["phone"]},
    "additionalProperties": False,
}


@pytest.fixture
async def url(start, tmp_path):
    """Two tools come from an MCP server, which can list any schema and change its tools."""
    mock = Mock(tmp_path)
    mock.offer(
        {"name": "schema", "description": "Take a schema of 2020.", "inputSchema": SCHEMA},
        {"name": "grow", "description": "Add a tool.", "inputSchema": {"type": "object"}},
    )
    names = {"s_schema": "json_schema_2020_12_tool", "s_grow": "test_trigger_tool_change"}
    overrides = {old: {"name": new} for old, new in names.items()}
    proxy = await start(tools=[TOOLS], mcpServers={"s": mock.stdio()}, overrides=overrides)
    return f"{proxy.url}/mcp"


@pytest.mark.parametrize("version", [OLD, NEW])
async def test_every_scenario_for_a_feature_that_is_offered_passes(suite, url, version):
    scenarios = await run(*suite, "server", "--url", url, "--requirements", version)
    offered = {name for name in scenarios if not matches(name, NOT_OFFERED)}
    assert offered == set(SCENARIOS[version].split())
    for name in offered:
        assert_passed(scenarios[name], CHECKS_NOT_OFFERED)
