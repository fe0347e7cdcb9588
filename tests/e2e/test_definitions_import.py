"""Importing the definitions, and starting with an incompatible Dagster."""

import subprocess
import sys

LIST_THREADS = """
import threading
import bot0_dagster.definitions
print([thread.name for thread in threading.enumerate()])
"""
CHANGE_DAGSTER = """
import sys
if "bot0_dagster.runtime.process_spawner" in sys.orig_argv:
    import dagster._grpc.impl
    del dagster._grpc.impl.core_execute_run
"""


def test_import_starts_no_thread_and_no_database(new_deployment):
    options = {"cwd": new_deployment.workspace, "env": new_deployment.env, "text": True}
    assert subprocess.check_output([sys.executable, "-c", LIST_THREADS], **options) == "['MainThread']\n"
    assert not new_deployment.home.exists()


def test_incompatible_dagster_stops_the_start_and_names_the_change(new_deployment):
    patch_path = new_deployment.write_file("patches/sitecustomize.py", CHANGE_DAGSTER)
    new_deployment.env["PYTHONPATH"] = str(patch_path.parent)
    error = new_deployment.get_error("up", "--no-ui")
    assert "has changed a private API that bot0 uses: cannot import name 'core_execute_run'" in error
