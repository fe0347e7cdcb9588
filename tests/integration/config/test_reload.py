"""Edits of `.env`, as a running process sees them."""

import os
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.config import get_settings

PARSED_VALUES = [
    ("BOT0_PUBLIC_URL", "hooks.example.com"),
    ("BOT0_PUBLIC_URL", "https://[hooks"),
    ("BOT0_PUBLIC_URL", "https://hooks.example.com:99999"),
    ("BOT0_HOST", "http://localhost"),
    ("BOT0_HOOKS_PORT", "0"),
    ("BOT0_DAILY_BUDGET", "twenty"),
    ("BOT0_DAILY_TOKENS", "-1"),
    ("BOT0_KEEP_EVENTS", "forever"),
    ("BOT0_KEEP_POLLS", "14"),
]


def test_no_edit_makes_a_running_process_raise(deployment):
    attributes = ["host", "hooks_port", "hooks_url", "daily_usd", "daily_tokens", "keep_events", "keep_polls"]
    prefixes = st.sampled_from(["", "https://", '"', "9" * 5000])

    @given(st.sampled_from([name for name, _ in PARSED_VALUES]), prefixes, st.text(max_size=12))
    def check_edit(name, prefix, text):
        deployment.write_env(**{name: prefix + text})
        for attribute in attributes:
            getattr(get_settings(), attribute)

    get_settings()
    check_edit()


def test_proxies_are_exported_and_a_child_process_follows_edits(deployment, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", "http://shell:1")
    deployment.write_env(HTTPS_PROXY="http://first:1", HTTP_PROXY="http://ignored:1", NO_PROXY="intranet")
    environment = get_settings().build_public_environment()
    assert environment["HTTPS_PROXY"] == "http://first:1"
    assert "HTTP_PROXY" not in environment
    assert environment["no_proxy"] == "intranet,localhost,127.0.0.1,::1"

    deployment.write_env(HTTPS_PROXY="http://second:1")
    code = "from bot0_dagster.config import get_settings; print(get_settings().get_variable('HTTPS_PROXY'))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=deployment.workspace, text=True)
    assert output == "http://second:1\n"

    monkeypatch.delenv("http_proxy")
    deployment.write_env()
    assert not {"HTTPS_PROXY", "no_proxy"} & get_settings().build_public_environment().keys()
