"""`bot0 service`, with a fake service manager."""

import sys

import pytest

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd exists only on Linux")


@pytest.fixture
def manager(new_deployment, tmp_path):
    program = new_deployment.write_file("bin/systemctl", f'#!/bin/sh\necho "$*" >> {tmp_path}/calls\n')
    program.chmod(0o755)
    new_deployment.env |= {
        "PATH": f"{program.parent}:{new_deployment.env['PATH']}",
        "XDG_CONFIG_HOME": str(tmp_path),
    }
    return program


@requires_linux
def test_install_writes_a_unit_without_secrets_and_uninstall_removes_it(new_deployment, manager, tmp_path):
    new_deployment.env["OPENAI_API_KEY"] = "a-secret"
    stdout, stderr = new_deployment.start_command("service", "install", "--no-ui").communicate()
    unit = tmp_path / "systemd" / "user" / "bot0.service"
    assert str(unit) in stdout
    assert "OPENAI_API_KEY" in stderr
    assert '"up" "--no-ui"' in unit.read_text()
    assert "a-secret" not in unit.read_text()
    assert f"WorkingDirectory={new_deployment.workspace}\n" in unit.read_text()
    new_deployment.run_command("service", "uninstall")
    assert (tmp_path / "calls").read_text().splitlines() == [
        "--user daemon-reload",
        "--user enable --now bot0.service",
        "--user disable --now bot0.service",
    ]
    assert "No service is installed" in new_deployment.get_error("service", "uninstall")


@requires_linux
def test_systemctl_failure_leaves_no_unit(new_deployment, manager, tmp_path):
    manager.write_text("#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1\n")
    new_deployment.write_env(BOT0_PORT=1, BOT0_UI_PORT=2)
    assert "Failed to connect to bus" in new_deployment.get_error("service", "install")
    assert not list((tmp_path / "systemd" / "user").iterdir())
