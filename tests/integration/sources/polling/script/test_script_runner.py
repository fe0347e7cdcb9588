import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from bot0_dagster.common import limits
from bot0_dagster.db import users
from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.sources.polling.engine import detection_runner
from bot0_dagster.sources.polling.script.options import ScriptSource
from bot0_dagster.sources.polling.script.script_builder import ScriptBuild
from bot0_dagster.system import sandbox
from tests.support.deployment import CHECKOUT, is_alive
from tests.support.in_process import build_definition, build_script, store_trigger
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("deployment")
needs_node = pytest.mark.skipif(not shutil.which("npx"), reason="Node.js is not installed")
needs_sandbox = pytest.mark.skipif(not sandbox.get_mechanism(), reason="this system cannot confine a process")

ECHO_JS = "console.log(JSON.stringify({fired: false, newState: JSON.parse(read(process.argv[3], 'utf8'))}))"
ECHO_SH = 'echo "{\\"fired\\": false, \\"newState\\": $(cat "$2")}"'
ECHO_PY = "import json, sys; print(json.dumps({'fired': False, 'newState': json.load(open(sys.argv[2]))}))"
REPORT = (
    "import json, os\ndef report(value): print(json.dumps({'fired': True, 'events': [{'payload': value}]}))\n"
)


def read_script_fields(path):
    return ScriptSource.get_declarations()["detection_script"].parse_input(str(path))


def run_definition(definition, state, sandbox_policy=SandboxPolicy.CONFIRMED):
    user_id = users.get_current_user_id(OPERATOR)
    return detection_runner.run_detection(definition, user_id, state, sandbox_policy=sandbox_policy)


def run_script(script, name="watch.py", state="{}", **fields):
    return run_definition(build_definition(script=script, script_name=name, **fields), state)


def run_example(name, state="{}", **fields):
    result = run_definition(
        build_definition(**read_script_fields(CHECKOUT / "examples" / name), **fields), state
    )
    assert not result.failure, result.log
    return result


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("json.py", ECHO_PY),
        ("LOUD.PY", ECHO_PY),
        ("watch.sh", ECHO_SH),
        ("watch", f"#!/usr/bin/env bash\n[[ $1 == --state ]] && {ECHO_SH}"),
        pytest.param("a.js", f"const read = require('fs').readFileSync; {ECHO_JS}", marks=needs_node),
        pytest.param("a.mjs", f"import {{readFileSync as read}} from 'fs'; {ECHO_JS}", marks=needs_node),
    ],
)
def test_each_language_gets_its_state(name, script):
    result = run_script(script, name, '{"n": 7}')
    assert result.failure is None
    assert result.state.text == '{"n": 7}'


def test_a_script_saved_on_windows_runs_the_same(deployment):
    path = deployment.workspace / "watch.sh"
    path.write_bytes(f"\ufeff\r\n#!/bin/sh\r\nset -e\r\n{ECHO_SH}\r\n".encode())
    assert run_definition(build_definition(**read_script_fields(path)), '{"n": 7}').state.text == '{"n": 7}'


@needs_node
def test_typescript_with_top_level_await_is_compiled_once(deployment, server):
    package = deployment.workspace / "node_modules" / "shout"
    package.mkdir(parents=True)
    (package / "index.js").write_text("module.exports = (text) => text.toUpperCase();")
    server.body = {"words": ["one"]}
    script = """#!/usr/bin/env npx tsx
        import { readFileSync } from 'fs';
        import shout from 'shout';
        const { EOL } = require('os');
        enum Kind { Word = 'word' }
        const path: string = process.argv[process.argv.indexOf('--state') + 1] ?? '';
        const { words } = await (await fetch(process.env.TRIGGER_URL!)).json();
        const events = words.map((word: any) => ({ type: Kind.Word, payload: shout(word) + EOL }));
        const newState = JSON.parse(readFileSync(path, 'utf-8'));
        console.log(JSON.stringify({ fired: true, events, newState }));"""
    definition = build_definition(script=script, script_name="detect.ts", inputs={"url": server.url})
    assert [(event.type, event.payload) for event in run_definition(definition, "{}").events] == [
        ("word", "ONE\n")
    ]
    compiled = ScriptBuild(definition.source, Path(definition.cwd)).directory / "compiled.mjs"
    built_at = compiled.stat().st_mtime_ns
    assert run_definition(definition, '{"n": 1}').state.text == '{"n": 1}'
    assert compiled.stat().st_mtime_ns == built_at


@needs_node
def test_a_typescript_syntax_error_is_a_script_bug():
    failure = run_script("const = ;", "broken.ts").failure
    assert failure.error_class == "script_bug"
    assert "Cannot build broken.ts" in failure.message


def test_python_gets_its_inline_dependencies(tmp_path):
    wheel = tmp_path / "greeting-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeting.py", "WORD = 'hello'")
        archive.writestr(
            "greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"
        )
        archive.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greeting-1.0.dist-info/RECORD", "")
    header = f'# /// script\n# dependencies = ["greeting @ {wheel.as_uri()}"]\n# ///\n'
    result = run_script(f"{header}{REPORT}import greeting; report(greeting.WORD)")
    assert [event.payload for event in result.events] == ["hello"], result.failure


@pytest.mark.parametrize(
    ("name", "script", "cause"),
    [
        ("a.py", build_script({"fired": True, "events": [{}], "newState": {}}) + "\nexit(1)", "exit code 1"),
        ("a.py", "def (", "SyntaxError"),
        ("a", "#!/no/such/interpreter\n", "No such file or directory: /no/such/interpreter"),
        ("a.txt", "hello", "Cannot determine the interpreter of a.txt"),
        ("a.sh", "kill -9 $$", "killed by signal 9"),
    ],
)
def test_a_failing_script_yields_no_events_and_no_state(name, script, cause):
    result = run_script(script, name)
    assert result.events == []
    assert result.state is None
    assert result.failure.error_class == "script_bug"
    assert cause in result.failure.message


@pytest.mark.parametrize(("script", "stream"), [("yes", "stdout"), ("yes >&2", "stderr")])
def test_endless_output_fails_with_the_limit_named(script, stream):
    result = run_script(script, "a.sh")
    assert result.failure.message == f"The script exceeded the {stream} limit of 16 MB."
    assert len(result.log) < limits.LOG_CHARS + 100


def test_a_timeout_ends_the_whole_process_tree(deployment):
    script = """import os, subprocess, time
subprocess.Popen("echo $$ >> source/pids; exec sleep 300", shell=True)
subprocess.Popen("echo $$ >> source/pids; exec env -i sleep 300", shell=True, start_new_session=True)
subprocess.Popen("sleep 300 & echo $! >> source/pids", shell=True, start_new_session=True)
time.sleep(300)"""
    assert run_script(script, timeout_seconds=2).failure.error_class == "timeout"
    pids = (deployment.source / "pids").read_text().split()
    assert len(pids) == 3
    wait_until(lambda: not any(map(is_alive, pids)), 5)


def test_a_background_child_neither_blocks_nor_outlives_the_poll(deployment):
    assert not run_script(f"sleep 300 & echo $! > source/pid; {ECHO_SH}", "a.sh").failure
    wait_until(lambda: not is_alive((deployment.source / "pid").read_text()), 5)


def test_a_script_dies_with_its_poller(deployment):
    store_trigger(script="echo $$ > source/new; mv source/new source/pid; sleep 300", script_name="a.sh")
    process = deployment.start_command("poll", "watch")
    wait_until((deployment.source / "pid").exists)
    process.kill()
    process.communicate()
    wait_until(lambda: not is_alive((deployment.source / "pid").read_text()), 5)


def test_the_environment_is_an_allow_list(deployment, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-the-shell")
    monkeypatch.setenv("TRIGGER_STRAY", "for another trigger")
    deployment.write_env(OPENAI_API_KEY="from-the-file", GH="a-secret-value")
    script = f"{REPORT}report([dict(os.environ), os.environ['TRIGGER_TOKEN'][::-1]])"
    env, reversed_secret = (
        run_script(script, inputs={"repo": "a b; $(x)"}, secret_inputs={"token": "GH"}).events[0].payload
    )
    inputs = {name: value for name, value in env.items() if name.startswith("TRIGGER_")}
    assert inputs == {"TRIGGER_REPO": "a b; $(x)", "TRIGGER_TOKEN": "[secret]"}
    assert reversed_secret == "a-secret-value"[::-1]
    assert not env.keys() & {"ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GH", "BOT0_HOME"}


def test_a_secret_is_not_shown_in_an_error(deployment):
    deployment.write_env(GH="a-secret-value")
    result = run_script('echo "401 for $TRIGGER_TOKEN" >&2; exit 1', "a.sh", secret_inputs={"token": "GH"})
    assert result.failure.message == result.log == "401 for [secret]"


def test_an_escaped_secret_is_not_shown_either(deployment):
    deployment.write_env(PW='ab\\cd"ef12345')
    script = "import json, os; exit(json.dumps(os.environ['TRIGGER_PW']) + repr(os.environ['TRIGGER_PW']))"
    assert run_script(script, secret_inputs={"pw": "PW"}).log == "\"[secret]\"'[secret]'"


@needs_sandbox
def test_a_script_cannot_read_the_home_or_the_settings(deployment):
    deployment.write_env(OPENAI_API_KEY="from-the-file")
    (deployment.source / "link").symlink_to(deployment.workspace / ".env")
    deployment.write_file("notes.txt", "open to all")
    script = f"""{REPORT}
def is_readable(path):
    try:
        return bool(open(path).read())
    except OSError:
        return False
private = [".env", "source/link",
    {str(deployment.home / "postgres-password")!r}, "/proc/{os.getpid()}/environ"]
report([is_readable(path) for path in [*private, "notes.txt"]])"""
    assert run_script(script).events[0].payload == [False, False, False, False, True]
    assert (deployment.workspace / ".env").read_text(), "the poller itself is not confined"


def test_the_git_example_fires_once_for_each_commit(deployment):
    deployment.create_commit("old")
    seeded = run_example("git_commits.py")
    deployment.create_commit("first")
    deployment.create_commit("second\n\nwith a body")
    result = run_example("git_commits.py", seeded.state.text)
    assert [event.payload["message"] for event in result.events] == ["first", "second\n\nwith a body"]
    assert run_example("git_commits.py", result.state.text).events == []


def test_the_directory_example_feeds_its_command(deployment):
    before = run_example("folder_changes.py").state.text
    deployment.write_file("new.txt", "")
    [event] = run_example("folder_changes.py", before).events
    command = [sys.executable, CHECKOUT / "examples" / "describe_changes.py"]
    stdin = json.dumps({"type": event.type, "payload": event.payload})
    assert subprocess.check_output(command, input=stdin, text=True) == "Added: new.txt.\n"


def test_the_disk_example_fires_once_on_crossing():
    full = run_example("disk_full.sh", inputs={"percent": "0"})
    assert [event.type for event in full.events] == ["disk_full"]
    assert run_example("disk_full.sh", full.state.text, inputs={"percent": "0"}).events == []


@needs_node
def test_the_typescript_example_sends_its_token(deployment, server):
    deployment.write_env(API_TOKEN="a-secret-value")
    server.body = [{"id": 999}, {"id": 1000}]
    result = run_example("new_items.ts", inputs={"url": server.url}, secret_inputs={"token": "API_TOKEN"})
    assert [event.payload for event in result.events] == server.body
    assert server.requests[0].headers["authorization"] == "Bearer a-secret-value"


@needs_sandbox
@pytest.mark.parametrize(
    ("sandbox_policy", "can_write"), [(SandboxPolicy.CONFIRMED, True), (SandboxPolicy.UNCONFIRMED, False)]
)
def test_only_a_confirmed_script_can_write_to_the_workspace(deployment, sandbox_policy, can_write):
    definition = build_definition(script=f'touch "$TMPDIR/a" && {ECHO_SH}; touch b; true', script_name="a.sh")
    assert run_definition(definition, "{}", sandbox_policy).failure is None
    assert (deployment.workspace / "b").exists() is can_write
