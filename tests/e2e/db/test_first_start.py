"""The first commands in a new home, as separate processes."""

import os
import signal
import stat

import psycopg
import pytest

from tests.support.deployment import Deployment, is_alive
from tests.support.waiting import wait_until


@pytest.fixture
def external_url(deployment, new_deployment):
    """Configure `new_deployment` with an empty external database, and return its URL."""
    deployment.run_sql("DROP DATABASE IF EXISTS external WITH (FORCE)")
    deployment.run_sql("CREATE DATABASE external")
    url = deployment.database_url.removesuffix("postgres") + "external"
    new_deployment.write_env(BOT0_DATABASE_URL=url)
    return url


def run_concurrently(deployment, *arguments):
    processes = [deployment.start_command(*arguments) for _ in range(4)]
    return {process.communicate() for process in processes}


def test_concurrent_commands_share_one_embedded_server_and_the_last_stops_it(new_deployment):
    assert run_concurrently(new_deployment, "list", "--json") == {("[]\n", "")}
    assert len(new_deployment.run_json("network")) == 1
    assert not (new_deployment.home / "postgres" / "postmaster.pid").exists()
    modes = [
        stat.S_IMODE(path.stat().st_mode)
        for path in (new_deployment.home, new_deployment.home / "postgres-password")
    ]
    assert modes == [0o700, 0o600]


def test_killed_server_does_not_block_the_next_command(new_deployment):
    script = (
        "import os, time\nwhile os.path.exists('source/wait'): open('source/began', 'w'); time.sleep(0.02)\n"
    )
    new_deployment.deploy_script("watch", "--notify", script=script + "print('{\"fired\": false}')")
    (new_deployment.source / "wait").touch()
    poller = new_deployment.start_command("poll", "watch")
    wait_until((new_deployment.source / "began").exists)
    pid_file = new_deployment.home / "postgres" / "postmaster.pid"
    pid, rest = pid_file.read_text().split("\n", 1)
    poller.kill()
    poller.communicate()
    os.kill(int(pid), signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))
    # After a reboot, the pid in the file may belong to any other process.
    pid_file.write_text(f"{os.getpid()}\n{rest}")
    (new_deployment.source / "wait").unlink()
    assert new_deployment.run_json("poll", "watch")["outcome"] == "quiet"


def test_concurrent_commands_migrate_an_external_database_once(external_url, new_deployment):
    assert run_concurrently(new_deployment, "list", "--json") == {("[]\n", "")}
    assert not (new_deployment.home / "postgres").exists()
    with psycopg.connect(external_url) as connection:
        assert connection.execute("SELECT count(*) FROM users, ctx0_schema_version").fetchone() == (1,)
        connection.execute("UPDATE ctx0_schema_version SET version_num = '9999'")
    assert "from a newer bot0" in new_deployment.get_error("list")


def test_home_can_be_set_in_the_env_file(tmp_path):
    deployment = Deployment(tmp_path)
    del deployment.env["BOT0_HOME"]
    deployment.write_env(BOT0_HOME="data")
    deployment.run_command("list")
    assert (deployment.workspace / "data" / "postgres").is_dir()


def test_unusable_home_is_reported_in_one_line(new_deployment):
    (new_deployment.home / "device-id").mkdir(parents=True)
    assert "Is a directory" in new_deployment.get_error("list")
