import json

import pytest


def test_detect_is_an_ordinary_script(deployment, server):
    server.body = {"data": [{"key": 1}, {"key": 2}]}
    command = ["detect", "api", server.url, "--items", "data", "--id", "key", "--state", "state.json"]
    deployment.write_file("state.json", "{}")
    result = json.loads(deployment.run_command(*command))
    assert result["fired"] is True
    assert len(result["events"]) == 2
    deployment.write_file("state.json", json.dumps(result["newState"]))
    assert json.loads(deployment.run_command(*command))["fired"] is False
    server.replies = [(503, {}, {})]
    assert "503" in deployment.get_error(*command)


def test_detect_accepts_a_literal_secret_header(deployment, server):
    server.body = []
    deployment.run_command("detect", "API", server.url, "--header", "Authorization: Bearer abc")
    assert server.requests[0].headers["authorization"] == "Bearer abc"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["script", "a.py"], "'script' is not a detector. Give one of feed, page"),
        (["page"], "The page detector needs URL"),
        (["page", "{url}", "extra"], "Unexpected 'extra'"),
        (["page", "{url}", "--items", "data"], "--items is for api, not for page"),
        (["feed", "{url}", "--browser"], "--browser is for page, not for feed"),
    ],
)
def test_detect_names_an_invalid_argument(deployment, server, arguments, cause):
    assert cause in deployment.get_error("detect", *(item.format(url=server.url) for item in arguments))
