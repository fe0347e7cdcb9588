import pytest

from bot0_dagster.services import file_triggers
from tests.support.in_process import load_agent_file, store_trigger


def test_validate_needs_no_database_and_suggests_the_intended_key(new_deployment):
    new_deployment.write_agent("typo", "descripton: a\ntrigger: {type: watch, paths: a}\nskills: gone")
    new_deployment.write_file("agents/typo.memory.md", "# Not an agent")
    report = new_deployment.run_command("validate")
    assert "typo.md:2: Unknown key descripton is ignored. Did you mean description?" in report
    assert "skills/gone/SKILL.md does not exist" in report
    new_deployment.write_file("agents/plain.md", "No frontmatter.")
    assert "plain.md:1: It must start with YAML" in new_deployment.get_error("validate")
    assert not (new_deployment.home / "postgres").exists()


def test_new_creates_the_watched_directory_and_rejects_a_taken_or_invalid_name(deployment):
    deployment.run_command("new", "files", "--type", "watch")
    assert file_triggers.validate_files()[0].warnings == []
    assert "files.md exists already" in deployment.get_error("new", "Files")
    assert "lowercase" in deployment.get_error("new", "My page", "--type", "page")
    assert [path.name for path in (deployment.workspace / "agents").iterdir()] == ["files.md"]


@pytest.mark.parametrize("command", [["edit", "mine", "--prompt", "New."], ["delete", "mine", "--yes"]])
def test_a_command_that_changes_a_file_defined_trigger_names_the_file(deployment, command):
    load_agent_file(path := deployment.write_agent("mine"))
    assert str(path) in deployment.get_error(*command)


def test_export_prints_each_file_and_fails_if_any_trigger_is_left(deployment):
    store_trigger("blocked")
    store_trigger("watch")
    deployment.write_file("agents/blocked.py", "mine")
    process = deployment.start_command("export")
    stdout, stderr = process.communicate()
    assert (
        f"Wrote {deployment.workspace}/agents/watch.md and {deployment.workspace}/agents/watch.py." in stdout
    )
    assert "Cannot export blocked: " in stderr
    assert process.returncode == 1
