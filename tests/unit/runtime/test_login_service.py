"""The systemd unit and the launchd agent."""

import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bot0_dagster.runtime import login_service


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_special_characters_in_paths(tmp_path):
    program = tmp_path / "100% of $HOME" / "python"
    program.parent.mkdir()
    program.symlink_to(sys.executable)
    unit = tmp_path / "bot0.service"
    unit.write_text(
        login_service.render_systemd_unit([str(program), 'a "b" \\'], program.parent, {"BOT0_HOME": 'a "%h"'})
    )
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0
    assert verified.stderr == ""


def test_launchd_agent_starts_at_login_and_restarts():
    agent = plistlib.loads(
        login_service.render_launchd_agent(["python", "<up>"], Path("/a & b"), {}, Path("/log"))
    )
    assert agent["ProgramArguments"] == ["python", "<up>"]
    assert agent["WorkingDirectory"] == "/a & b"
    assert agent["KeepAlive"]
    assert agent["RunAtLoad"]
