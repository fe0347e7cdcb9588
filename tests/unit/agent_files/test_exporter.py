import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.agent_files import exporter, frontmatter
from bot0_dagster.agent_files.file_parser import parse_agent_file
from bot0_dagster.models.options import map_path_fields
from bot0_dagster.sources import registry
from tests.support import strategies

# One kind for each option.
KINDS_BY_OPTION = {
    option: kind for kind in registry.list_kinds() for option in strategies.list_stored_options(kind)
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    path = tmp_path_factory.mktemp("workspace")
    (path / "agents").mkdir()
    return path


def export_and_parse(fields, workspace, other_workspace=None):
    """Return the flat definition that an export of `fields` has in `other_workspace`, without its file."""
    target = other_workspace or workspace
    for path, text in exporter.render_files(fields, workspace).items():
        (target / path.relative_to(workspace)).write_bytes(text.encode())
    definition = parse_agent_file(target / "agents" / "watch.md", target).build_definition()
    path_options = [option for option in definition.list_declarations() if option.option.is_path]
    return map_path_fields(path_options, definition.to_fields(), normalize_path) | {"agent_file": None}


def normalize_path(path):
    return os.path.normpath(path) + "/" * path.endswith("/")


def build_fields(kind, workspace, **options):
    return registry.parse_definition(strategies.build_minimal_fields(kind, workspace) | options).to_fields()


@pytest.mark.parametrize(
    "option", KINDS_BY_OPTION, ids=lambda option: f"{KINDS_BY_OPTION[option]}-{option.name}"
)
def test_each_option_survives(workspace, option):
    fields = strategies.parse_fields(
        strategies.find_fields_with(option, KINDS_BY_OPTION[option], workspace)
    ).to_fields()
    assert export_and_parse(fields, workspace) == fields


@pytest.mark.parametrize("text", strategies.AMBIGUOUS_TEXTS)
@pytest.mark.parametrize("field", ["response_prompt", "response_command", "description"])
def test_text_survives(workspace, field, text):
    fields = build_fields("manual", workspace, **{field: text})
    assert export_and_parse(fields, workspace) == fields


@pytest.mark.parametrize("script_name", ["watch.py", "other.sh", "notes.MD", "no-suffix", ".."])
@pytest.mark.parametrize("text", ["print(1)\n", "crlf\r\n", "\ufeffbom", " "])
def test_a_script_keeps_its_name_and_text(workspace, script_name, text):
    fields = build_fields("script", workspace, detection_script=text, script_name=script_name)
    assert export_and_parse(fields, workspace) == fields


def test_paths_inside_the_workspace_follow_a_clone(workspace, tmp_path):
    (tmp_path / "agents").mkdir()
    detector = {"kind": "visual", "url": f"{workspace}/a.png"}
    fields = build_fields("visual", workspace, detector=detector, paths=[f"{workspace}/out/", "/srv"])
    cloned = export_and_parse(fields, workspace, tmp_path)
    assert cloned["paths"] == [f"{tmp_path}/out/", "/srv"]
    assert cloned["detector"]["url"] == [f"{tmp_path}/a.png"]
    assert cloned["cwd"] == str(tmp_path)


def test_the_file_has_only_the_options_that_are_set(workspace):
    options = {
        "cron_expression": "@daily",
        "cron_timezone": "UTC",
        "response_prompt": "Go.",
        "max_session_seconds": 60,
    }
    [text] = exporter.render_files(build_fields("schedule", workspace, **options), workspace).values()
    assert text.split("\n")[2:] == [
        *(
            "trigger:",
            "  type: schedule",
            "  cron: '@daily'",
            "  timezone: UTC",
            "settings:",
            "  timeout: 1m",
        ),
        *("notify: true", "---", "Go.", ""),
    ]


@given(text=st.text(st.sampled_from("a \n-.#'\"\t:|\x85\u2028\xa0é"), max_size=12))
def test_any_text_survives_as_the_last_value_of_the_frontmatter(workspace, text):
    document = frontmatter.split_document(workspace, frontmatter.format_document({"key": text}, "body"))
    assert document.values == {"key": text}
    assert document.body == "body"
