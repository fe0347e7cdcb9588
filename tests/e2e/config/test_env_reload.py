"""A running process reloads `.env`, and keeps its settings if the file is invalid."""

from bot0_dagster.config import get_settings


def test_settings_are_reloaded_and_the_environment_takes_precedence(deployment, monkeypatch):
    env_file = deployment.workspace / ".env"
    env_file.write_bytes(
        '\ufeffbot0_model=a:b\r\n\r\n# note\r\nexport KEY = "${bot0_model} #z"\r\nEMPTY=\r\n'.encode()
    )
    assert [get_settings().get_variable(name) for name in ("BOT0_MODEL", "KEY", "EMPTY")] == [
        "a:b",
        "a:b #z",
        None,
    ]
    deployment.write_env(KEY="changed")
    assert get_settings().get_variable("KEY") == "changed"
    monkeypatch.setenv("KEY", "from the shell")
    assert get_settings().get_variable("KEY") == "from the shell"


def test_invalid_line_fails_a_new_command_but_not_a_running_process(deployment):
    deployment.write_env(A="good")
    assert get_settings().get_variable("A") == "good"
    path = deployment.write_file(".env", 'A=1\n\nKEY="unclosed secret\n')
    assert deployment.get_error("list") == f"Error: Line 3 of {path} is not NAME=value. Check its quotes."
    assert get_settings().get_variable("A") == "good"
