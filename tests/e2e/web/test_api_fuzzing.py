import subprocess

import requests

from tests.support.api_client import ApiClient
from tests.support.deployment import BIN, CHECKOUT
from tests.support.in_process import deploy_pushed, store_trigger


def test_schemathesis_finds_no_server_error_and_no_invalid_response(deployment, gateway, composio, tmp_path):
    store_trigger()
    deploy_pushed("hook", type="webhook", webhook_scheme="token")
    # The first request imports the API and builds its schema, which can exceed Schemathesis's timeout.
    requests.get(f"{gateway}/api/openapi.json", timeout=120).raise_for_status()
    process = subprocess.run(
        [
            *(BIN / "schemathesis", "run", f"{gateway}/api/openapi.json"),
            *("--checks", "not_a_server_error,response_schema_conformance"),
            *("--header", f"Authorization: Bearer {ApiClient(gateway).token}"),
            *("--seed", "1", "--max-examples", "15", "--phases", "fuzzing", "--exclude-path", "/healthz"),
        ],
        cwd=tmp_path,
        env=deployment.env | {"SCHEMATHESIS_HOOKS": str(CHECKOUT / "tests" / "support" / "fuzzing.py")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
