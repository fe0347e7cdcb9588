import base64
import json
import re

import pytest

from bot0_dagster.common import limits
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.pdf import write_pdf
from tests.support.servers import create_tool_call

CONTINUATION = re.compile(r"\n\[[^\n]*call again with ([^\n]*)\]$")


def follow_continuations(tool, **arguments):
    """Return a script that calls `tool` again for as long as its result says how."""

    def build_script(body):
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        notes = filter(None, map(CONTINUATION.search, results))
        continuations = (
            {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", note[1])} for note in notes
        )
        return [create_tool_call(tool, **arguments | continuation) for continuation in ({}, *continuations)]

    return build_script


def test_a_one_line_file_is_read_to_its_end(deployment, agent, model):
    text = json.dumps(list(range(20_000)))
    deployment.write_file("source/data.json", text)
    model.script = follow_continuations("file_read", path="data.json", with_line_numbers=False)
    enqueue_events(store_trigger(response_prompt="Go.", paths=[str(deployment.source)]), 1)
    process_events()
    assert "".join(CONTINUATION.sub("", result) for result in model.results) == text


def test_a_page_ends_at_a_line_boundary(deployment, agent, model):
    text = "\n".join(f"{number} " + "x" * 900 for number in range(100))
    deployment.write_file("source/data.txt", text)
    model.script = follow_continuations("file_read", path="data.txt", with_line_numbers=False)
    enqueue_events(store_trigger(response_prompt="Go.", paths=[str(deployment.source)]), 1)
    process_events()
    assert "\n".join(CONTINUATION.sub("", result) for result in model.results) == text


def test_the_rest_of_a_truncated_payload_is_readable(agent, model):
    text = "".join(f"{number} " for number in range(8_000))
    model.script = follow_continuations("event_read", path="last.text")
    enqueue_events(store_trigger(response_prompt="Go."), {"first": "x" * limits.MB, "last": {"text": text}})
    process_events()
    assert model.prompts[0].endswith("event_read gives any part of it.")
    assert "".join(CONTINUATION.sub("", result) for result in model.results) == text


@pytest.mark.parametrize(
    "path_text", ["Shots/Screenshot 9.41.07 AM.png", "shots/Screenshot 9.41.07\u202fAM.png"]
)
def test_the_nearest_name_is_suggested(deployment, agent, path_text):
    path = deployment.write_file("source/Shots/Screenshot 9.41.07\u202fAM.png", "")
    [result] = agent(create_tool_call("file_read", path=path_text), paths=[str(deployment.source)])
    assert result.endswith(f"does not exist. The nearest name is {json.dumps(str(path))}.")


def test_a_hidden_name_is_never_suggested(deployment, agent):
    deployment.write_file("source/.env.production", "")
    [result] = agent(create_tool_call("file_read", path="env.production"), paths=[str(deployment.source)])
    assert result.endswith("does not exist.")


def test_only_the_requested_pdf_pages_are_extracted(deployment, agent):
    write_pdf(deployment.source / "a.pdf", *(f"Page {number}" for number in range(1, 30)))
    # Extracting the last page would now fail.
    data = (deployment.source / "a.pdf").read_bytes()
    (deployment.source / "a.pdf").write_bytes(data.replace(b"(Page 29) Tj", b"<<Page 29 Tj"))
    first, last = agent(
        create_tool_call("file_read", path="a.pdf", offset=19, limit=2),
        create_tool_call("file_read", path="a.pdf", offset=29),
        paths=[str(deployment.source)],
    )
    assert first == "19\tPage 19\n20\tPage 20"
    assert last.startswith("ERROR: Cannot read")


def test_blank_first_pages_are_not_reported_as_a_scan(deployment, agent):
    write_pdf(deployment.source / "a.pdf", *[""] * 25, "Text")
    [result] = agent(create_tool_call("file_read", path="a.pdf", limit=20), paths=[str(deployment.source)])
    assert result.startswith("1\t")


def test_an_image_is_sent_to_the_model(deployment, agent, model):
    image = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    (deployment.source / "a.png").write_bytes(image)
    agent(
        create_tool_call("file_read", path="a.png"),
        create_tool_call("file_glob", pattern="*"),
        paths=[str(deployment.source)],
    )
    assert base64.b64encode(image).decode() in str(model.requests[-1].body["messages"])
    assert deployment.list_statuses("watch") == ["completed"]
