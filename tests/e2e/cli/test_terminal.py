from tests.support.terminal_text import HOSTILE, HOSTILE_SCRIPT, MARKER, assert_is_escaped
from tests.support.waiting import wait_until


def test_untrusted_text_is_escaped_in_the_output_of_up(new_deployment):
    def wait_for_log(*texts):
        wait_until(lambda: all(text in new_deployment.log.read_text() for text in texts), 120)

    new_deployment.write_file("hostile", HOSTILE)
    command = "cat hostile; cat hostile >&2; exit 1"
    new_deployment.deploy_script("watch", "--command", command, script=HOSTILE_SCRIPT)
    with new_deployment.run_up("--no-ui"):
        wait_for_log("bot0 is up")
        new_deployment.write_agent(f"a\n{MARKER}", "id: a")
        new_deployment.run_command("poll", "watch")
        wait_for_log("exit code 1", "Remove id")
    assert_is_escaped(new_deployment.log.read_bytes().decode())
