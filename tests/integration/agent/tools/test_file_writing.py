import pytest

from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.pdf import write_pdf
from tests.support.servers import create_tool_call


def test_files_go_to_a_scratch_directory_by_default(deployment, agent):
    results = agent(
        create_tool_call("file_write", path="notes/a.txt", content="one\ntwo\ntwo\n"),
        create_tool_call("file_edit", path="notes/a.txt", old_text="two", new_text="2"),
        create_tool_call("file_edit", path="notes/a.txt", old_text="two", new_text="2", replace_all=True),
        create_tool_call("file_move", source="notes/a.txt", destination="b.txt"),
        create_tool_call("file_read", path="b.txt", offset=2, limit=1),
        create_tool_call("file_glob", pattern="**/*.txt"),
    )
    scratch = deployment.run_json("get", "watch")["powers"]["paths"]
    assert results[1] == "ERROR: old_text matches 2 times in notes/a.txt."
    assert results[4:] == ["2\t2", f"{scratch}/b.txt"]
    assert '> file_read {"path": "b.txt", "offset": 2, "limit": 1}\n    < 2 2' in deployment.run_command(
        "logs"
    )


def test_edits_keep_the_bom_and_line_endings_of_a_csv(deployment, agent):
    write_pdf(deployment.source / "invoice.pdf", "Total: 41.50")
    (deployment.source / "ledger.csv").write_bytes("\ufeffname,total\r\ncafé,3".encode())
    results = agent(
        create_tool_call("file_read", path="source/invoice.pdf", with_line_numbers=False),
        create_tool_call("file_append", path="ledger.csv", content="acme,41.50\n"),
        create_tool_call("file_edit", path="ledger.csv", old_text="total\ncafé", new_text="total\nbar"),
        create_tool_call("file_read", path="ledger.csv"),
        paths=[str(deployment.source)],
    )
    assert results[0] == "Total: 41.50"
    assert results[3] == "1\tname,total\n2\tbar,3\n3\tacme,41.50"
    assert (
        deployment.source / "ledger.csv"
    ).read_bytes() == "\ufeffname,total\r\nbar,3\r\nacme,41.50\r\n".encode()


def test_parallel_appends_lose_nothing(deployment, agent, model):
    model.script = [create_tool_call("file_append", path="log", content=letter * 9000) for letter in "ab"]
    enqueue_events(
        store_trigger(response_prompt="Go.", concurrency=20, paths=[str(deployment.source)]), *range(20)
    )
    process_events()
    assert (
        sorted((deployment.source / "log").read_text().split("\n")) == ["a" * 9000] * 20 + ["b" * 9000] * 20
    )


@pytest.mark.parametrize("content", ["Müller,3".encode("cp1252"), "a,3".encode("utf-16"), b"PK\x03\x04\x00"])
def test_a_file_that_is_not_utf8_is_not_modified(deployment, agent, content):
    (deployment.source / "a.csv").write_bytes(content)
    edits = [
        create_tool_call("file_append", path="a.csv", content="é"),
        create_tool_call("file_edit", path="a.csv", old_text="3", new_text="é"),
    ]
    assert ["not UTF-8" in result for result in agent(edits, paths=[str(deployment.source)])] == [True, True]
    assert (deployment.source / "a.csv").read_bytes() == content
