"""`bot0 backup` and `bot0 restore`."""

import json
import zipfile

from tests.support.in_process import (
    deploy_script,
    poll_trigger,
)


def test_restored_home_continues_from_the_backups_state(deployment, new_deployment):
    deployment.add_items("old")
    deploy_script()
    deployment.add_items("tab\t, é and \\N")
    poll_trigger()
    deployment.run_command("backup", backup := deployment.workspace / "all.zip")
    assert backup.stat().st_mode & 0o777 == 0o600
    assert "has triggers" in deployment.get_error("restore", backup)
    new_deployment.write_file("truncated.zip", "").write_bytes(backup.read_bytes()[:-100])
    assert "not a complete bot0 backup" in new_deployment.get_error("restore", "truncated.zip")

    new_deployment.run_command("restore", backup)
    deployment.add_items("new")
    new_deployment.run_command("poll", "watch")
    assert [event["payload"]["item"] for event in new_deployment.run_json("events", "watch")] == [
        "tab\t, é and \\N",
        "new",
    ]
    [daemon] = new_deployment.run_json("network")
    assert daemon["local"]
    assert daemon["triggers"] == 1


def test_older_schema_is_migrated_and_newer_schema_is_refused(deployment, new_deployment):
    deployment.run_command("backup", current := deployment.workspace / "all.zip")
    tables = [name for name in zipfile.ZipFile(current).namelist() if name != "bot0.json"]
    for revision in ("0001", "9999"):
        with zipfile.ZipFile(new_deployment.workspace / f"{revision}.zip", "w") as archive:
            archive.writestr("bot0.json", json.dumps({"schema": revision, "device_id": "a"}))
            row = "00000000-0000-0000-0000-00000000000%d\t%s\t2027-01-01\n"
            for table in tables:
                archive.writestr(table, row % (1, "local") + row % (2, "guest") if table == "users" else "")
    assert "from a newer bot0" in new_deployment.get_error("restore", "9999.zip")
    new_deployment.run_command("restore", "0001.zip")
    assert [user["name"] for user in new_deployment.run_json("users")] == ["guest", "local"]
