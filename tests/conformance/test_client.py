"""toolhop as an MCP client, judged by the official conformance suite."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.conformance.suite import NEW, OLD, assert_passed, matches, output_of, run

pytestmark = pytest.mark.clients

CLIENT = str(Path(__file__).with_name("client.py"))
SCENARIOS = {
    "initialize": [OLD],
    "tools_call": [OLD, NEW],
    "sse-retry": [OLD],
    "request-metadata": [NEW],
    "sep-2322-client-request-state": [NEW],
    "http-standard-headers": [NEW],
    "http-custom-headers": [NEW],
    "http-invalid-tool-headers": [NEW],
    "json-schema-ref-no-deref": [NEW],
    "json-schema-2020-12-preservation": [OLD, NEW],
    "auth/client-credentials-basic": [OLD, NEW],
}
SIGN_INS = {
    **dict.fromkeys(
        [
            *("metadata-default", "metadata-var1", "metadata-var2", "metadata-var3", "basic-cimd"),
            *("scope-from-www-authenticate", "scope-from-scopes-supported", "scope-step-up"),
            *("scope-omitted-when-undefined", "scope-retry-limit", "pre-registration"),
            *("token-endpoint-auth-basic", "token-endpoint-auth-post", "token-endpoint-auth-none"),
        ],
        ((NEW, "user"), (OLD, "shared")),
    ),
    **dict.fromkeys(
        [
            *("resource-mismatch", "offline-access-scope", "offline-access-not-supported"),
            *("authorization-server-migration", "metadata-issuer-mismatch", "iss-supported"),
            *("iss-not-advertised", "iss-supported-missing", "iss-wrong-issuer", "iss-unexpected"),
            "iss-normalized",
        ],
        ((NEW, "user"),),
    ),
    "2025-03-26-oauth-metadata-backcompat": [("2025-03-26", "user")],
    "2025-03-26-oauth-endpoint-fallback": [("2025-03-26", "user")],
}
"""Each scenario's protocol versions, with the `login` that is tried on each."""
RUNS = [
    *((name, version, "none") for name, versions in SCENARIOS.items() for version in versions),
    *((f"auth/{name}", *each) for name, ways in SIGN_INS.items() for each in ways),
]
NOT_OFFERED = [
    *("auth/client-credentials-jwt", "auth/wif-jwt-bearer"),  # Signed assertions
    *("auth/enterprise-managed-authorization", "auth/dpop*"),
    "elicitation-*",
    "sep-2640-*",  # Skills
]
CHECKS_NOT_OFFERED = {  # Each needs an answer to an elicitation.
    "sep-2322-client-request-state-echoed",
    "sep-2322-client-jsonrpc-id-different",
    "sep-2322-client-no-state-omitted",
}


@pytest.mark.parametrize(("scenario", "version", "login"), RUNS)
async def test_a_scenario_passes(suite, upstream, tmp_path, scenario, version, login):
    client = shlex.join([sys.executable, CLIENT, upstream.url, str(tmp_path), login])
    options = ["--scenario", scenario, "--spec-version", version, "--force", "--timeout", "90000"]
    [checks] = (await run(*suite, "client", "--command", client, *options)).values()
    assert_passed(checks, CHECKS_NOT_OFFERED)


async def test_every_other_scenario_is_for_a_feature_that_is_not_offered(suite):
    listed = re.findall(r"^  - (\S+)", await output_of(*suite, "list", "--client"), re.MULTILINE)
    assert {name for name in listed if not matches(name, NOT_OFFERED)} == {run[0] for run in RUNS}
