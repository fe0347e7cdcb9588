"""The tutorial's own commands, read from its page."""

import os
import re
import signal
import subprocess
from contextlib import suppress

from tests.support.deployment import BIN, CHECKOUT, find_free_port, is_listening
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
END = "-- status "


class Terminal:
    """One shell for all the blocks, since a later one stops the job that an earlier one started."""

    def __init__(self, deployment):
        self.shell = subprocess.Popen(
            ["bash"],
            cwd=deployment.workspace,
            env=deployment.env | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )
        # With `set -e`, a job in the background would keep the pipe open, and the test waiting.
        self.run_commands(f"trap 'echo \"{END}$?\"' ERR")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.shell, suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGTERM)

    def run_commands(self, commands):
        self.shell.stdin.write(f"{commands}\necho '{END}'$?\n")
        self.shell.stdin.flush()
        self.output = ""
        while (line := self.shell.stdout.readline()) and not line.startswith(END):
            self.output += line
        assert line == f"{END}0\n", f"{commands}\n{self.output}"
        self.last = commands.splitlines()[-1]

    def has_output(self, text):
        """If not yet, the last command is repeated, as a reader would."""
        if " ".join(text.split()) in " ".join(self.output.split()):
            return True
        self.run_commands(self.last)
        return False


def test_the_tutorial_works(new_deployment, model):
    deployment, port = new_deployment, find_free_port()
    page = (CHECKOUT / "docs" / "tutorial.md").read_text().replace("8000", str(port))
    # On a busy machine, the shop may take longer to start.
    page = page.replace("sleep 1", f"until (: < /dev/tcp/127.0.0.1/{port}) 2> /dev/null; do sleep 0.1; done")
    # The tests have their own installation and workspace.
    (_, install), _, *blocks = BLOCK.findall(page)
    assert install.splitlines()[0] in (CHECKOUT / "README.md").read_text()
    _, command, *options = install.splitlines()[-1].split()
    model.script = [
        create_tool_call("file_read", path="inbox/boiler.txt"),
        create_tool_call("file_append", path="notes/log.md", content="Boiler: Friday"),
        create_tool_call("file_delete", path="inbox/boiler.txt"),
    ]

    with deployment.run_up(*options, "--no-ui", command=command), Terminal(deployment) as terminal:
        wait_until(lambda: deployment.list_statuses("demo") == ["completed"])
        for language, text in blocks:
            if language == "ini":
                deployment.write_env(**model.settings)
            elif language == "text":
                wait_until(lambda text=text: terminal.has_output(text))
            elif " ID\n" in text:
                assert (deployment.workspace / "inbox" / "boiler.txt").exists()
                terminal.run_commands(text.replace(" ID\n", f" {terminal.output.split()[0]}\n"))
            else:
                terminal.run_commands(text)
        wait_until(lambda: not is_listening(port))

    assert (deployment.workspace / "notes" / "log.md").read_text() == "Boiler: Friday"
    assert not (deployment.workspace / "inbox" / "boiler.txt").exists()
