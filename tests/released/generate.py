"""Generates the fixtures in 0.1.0/ by running that release: `python -m tests.released.generate`.

They must stay as the release made them. Run this only to add data to them, and never for a newer schema.
"""

import json
import os
import shutil
import subprocess
import sysconfig
import tarfile
import venv

from tests.released import scenario
from tests.released.scenario import FIXTURE_DIRECTORY, ROOT
from tests.support.deployment import CHECKOUT, Deployment
from tests.support.servers import Model, Server
from tests.support.waiting import wait_until

RELEASE_COMMIT = "8e2c4c2"
PYTHON = ROOT / "venv" / "bin" / "python"
YEARLY = ["--cron", "0 0 1 1 *"]

SCRIPT = """\
import json, sys
count = json.load(open(sys.argv[2])).get("count", 0)
lines = open("source/lines").read().splitlines()
events = [{"type": "line", "payload": {"line": line}, "id": line} for line in lines[count:]]
print(json.dumps({"fired": bool(events), "events": events, "newState": {"count": len(lines)}}))
"""
INVOICES_KEYS = """
trigger: {type: watch, paths: [./invoices], events: [created, modified], input: "{path}"}
paths: {books: ./books}
"""
SCANS_KEYS = """
trigger: {type: watch, paths: [./scans]}
command: cat >> out/scans.jsonl
"""
CALL_TOOL = "import json, sys; from bot0_dagster.actions import tool; tool.call(json.loads(sys.argv[1]))"


class ReleasedDeployment(Deployment):
    def start_command(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [PYTHON, "-P", "-m", "bot0_dagster", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.workspace, env=self.env, text=True, **pipes | options)

    def is_healthy(self):
        return "bot0 is up" in self.log.read_text()

    def call_tool(self, **arguments):
        command = [PYTHON, "-P", "-c", CALL_TOOL, json.dumps(arguments)]
        subprocess.run(command, cwd=self.workspace, env=self.env, check=True)


def install_release():
    """Install the release under ROOT, so that its data names no path or host of this machine."""
    source = ROOT / "release"
    source.mkdir(parents=True)
    archive = subprocess.run(
        ["git", "archive", RELEASE_COMMIT], cwd=CHECKOUT, check=True, capture_output=True
    )
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    (ROOT / "libraries").symlink_to(sysconfig.get_path("purelib"))
    venv.create(ROOT / "venv", symlinks=True)
    [site_packages] = ROOT.glob("venv/lib/*/site-packages")
    lines = [source, ROOT / "libraries", "import socket; socket.gethostname = lambda: 'example'"]
    (site_packages / "release.pth").write_text("".join(f"{line}\n" for line in lines))


def build_response(name):
    return ["--command", f"cat >> out/{name}.jsonl", "--yes"]


def deploy_triggers(deployment):
    for name, options in scenario.DETECTOR_OPTIONS.items():
        deployment.run_command("deploy", name, *options, *YEARLY, *build_response(name))
    script = ["--script", deployment.write_file("lines.py", SCRIPT), *YEARLY]
    deployment.run_command("deploy", "script", *script, *build_response("script"))
    deployment.run_command("deploy", "paused", *script, *build_response("paused"))
    deployment.run_command("deploy", "digest", *script, "--digest", "300d", *build_response("digest"))
    deployment.run_command(
        "deploy", "failed", *script, "--command", "cat source/fix", "--max-attempts", "1", "--yes"
    )
    deployment.run_command("users", "add", "guest")
    hook = deployment.run_json(
        "--user", "guest", "webhook", "hook", "--scheme", "github", *build_response("hook")
    )
    return {
        "hook": {"id": hook["id"], "secret": hook["secret"]},
        "operator_token": deployment.run_json("tokens", "create")["token"],
        "guest_token": deployment.run_json("--user", "guest", "tokens", "create")["token"],
    }


def run_daemon(deployment, server):
    """Leave a failed event, held ones, and one whose agent waits for approval."""
    wait_until(lambda: len(deployment.run_sql("SELECT id FROM ctx0_triggers WHERE type = 'watch'")) == 2)
    deployment.run_command("pause", "scans")
    scenario.publish_sources(server, deployment.workspace, 2)
    scenario.add_watched_file(deployment.workspace, "invoices/first.txt")
    scenario.add_watched_file(deployment.workspace, "scans/pending.txt")
    deployment.run_command("poll", "failed")
    for name, status in (("invoices", "waiting"), ("scans", "held"), ("failed", "failed")):
        wait_until(lambda name=name, status=status: deployment.list_statuses(name) == [status], 120)


def enqueue_events(deployment, hook):
    """With no daemon running, leave pending events, more held ones, and two proposals."""
    for name in (*scenario.DETECTOR_OPTIONS, "script", "paused", "digest"):
        assert deployment.run_json("poll", name)["outcome"] == "fired", name
    deployment.run_command("pause", "paused")
    deployment.run_command("resume", "scans")
    scenario.deliver_webhook(deployment, hook, "first")
    proposed = {"detection_script_path": "lines.py", "response_command": "cat >> out/proposed.jsonl"}
    deployment.call_tool(action="deploy", name="proposed", cron_expression=YEARLY[1], **proposed)
    deployment.call_tool(action="edit", trigger="page", read_only_paths=["books"])


def describe_database(deployment):
    tables = [
        row["tablename"] for row in deployment.run_sql("SELECT * FROM pg_tables WHERE schemaname = 'public'")
    ]
    return {
        "generated_at": deployment.run_sql("SELECT now()")[0]["now"].isoformat(),
        "row_counts": {
            name: deployment.run_sql(f"SELECT count(*) FROM {name}")[0]["count"] for name in sorted(tables)
        },
    }


def write_archive(directory):
    def anonymize(member):
        if member.name in ("home/logs", "home/postgres/postmaster.opts"):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(FIXTURE_DIRECTORY / f"{directory.name}.tar.xz", "w:xz", preset=9) as archive:
        archive.add(directory, directory.name, filter=anonymize)


def generate_fixtures():
    install_release()
    deployment = ReleasedDeployment(ROOT)
    deployment.env |= {"TZ": "UTC", "PATH": f"{os.defpath}:/usr/local/bin"}
    for name in ("invoices", "scans", "books", "out"):
        (deployment.workspace / name).mkdir()
    for name in ("invoices/old.txt", "scans/old.txt"):
        scenario.add_watched_file(deployment.workspace, name)
    deployment.write_agent("invoices", INVOICES_KEYS, "Book the invoice.")
    deployment.write_agent("scans", SCANS_KEYS)
    with Server() as server, Model() as model:
        model.script = scenario.choose_tool_calls
        deployment.write_env(SOURCE=server.url, **model.settings)
        scenario.publish_sources(server, deployment.workspace, 1)
        with deployment.run_up("--no-ui"):
            manifest = deploy_triggers(deployment)
            run_daemon(deployment, server)
        with deployment.run_gateway():
            enqueue_events(deployment, manifest["hook"])
            deployment.run_command("backup", ROOT / "backup.zip")
            manifest |= describe_database(deployment)
    FIXTURE_DIRECTORY.mkdir(exist_ok=True)
    shutil.copyfile(ROOT / "backup.zip", FIXTURE_DIRECTORY / "backup.zip")
    (FIXTURE_DIRECTORY / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")
    (deployment.workspace / ".env").unlink()
    write_archive(deployment.workspace)
    write_archive(deployment.home)


if __name__ == "__main__":
    with scenario.reserve_root():
        generate_fixtures()
