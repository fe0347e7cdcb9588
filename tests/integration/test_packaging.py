"""The README's commands and the wheel."""

import re
import shlex
import shutil
import subprocess
import zipfile

from tests.support.deployment import BIN, CHECKOUT


def test_the_readmes_first_trigger_works(deployment, model):
    shutil.copytree(CHECKOUT / "examples", deployment.workspace / "examples")
    deployment.create_commit("Add the first feature")
    deployment.write_env(**model.settings)
    readme = (CHECKOUT / "README.md").read_text().replace("\\\n", "")
    deploy, test, logs = (
        shlex.split(line)[1:] for line in readme.splitlines() if re.match(r"bot0 \w+ commits", line)
    )
    deployment.run_command(*deploy, "--yes")
    assert model.text in deployment.run_command(*test)
    assert model.text in deployment.run_command(*logs)
    assert "Add the first feature" in model.prompts[0]


def test_the_wheel_holds_the_migrations_and_dagsters_settings(tmp_path):
    subprocess.run([BIN / "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        for name in ("migrations/versions/0001_triggers.sql", "dagster.yaml", "examples/folder_changes.py"):
            assert wheel.read(f"bot0_dagster/shipped/{name}") == (CHECKOUT / name).read_bytes()
