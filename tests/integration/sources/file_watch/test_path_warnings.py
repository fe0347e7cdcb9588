import pytest

from tests.support.in_process import deploy_pushed


def deploy_watch(**fields):
    """Return the warnings of the deploy as one string."""
    return " ".join(deploy_pushed(type="watch", watch_paths=["in"], **fields).warnings)


def test_a_missing_path_is_named(deployment):
    assert f"{deployment.workspace / 'in'} does not exist" in deploy_watch()


def test_an_existing_path_has_no_warning(deployment):
    deployment.write_file("in/a.txt", "x")
    assert str(deployment.workspace / "in") not in deploy_watch()


@pytest.mark.parametrize(
    ("fields", "has_warning"),
    [
        ({}, True),
        ({"paths": ["inbox"]}, True),
        ({"read_only_paths": ["in"]}, False),
        ({"paths": ["."]}, False),
        ({"tools": False}, False),
        ({"permission_mode": "dangerously_auto"}, False),
    ],
)
def test_an_agent_that_cannot_read_the_watched_path_gets_a_warning(deployment, fields, has_warning):
    assert ("--read-path" in deploy_watch(response_prompt="Summarize it.", **fields)) == has_warning
