import subprocess
import sys

from bot0_dagster.agent.tools import registry


def test_the_tools_have_agentmds_names_and_arguments(agent, model):
    agent()
    offered = {
        tool["function"]["name"]: list(tool["function"]["parameters"]["properties"])
        for tool in model.requests[0].body["tools"]
    }
    assert offered == {
        "file_read": ["path", "offset", "limit", "with_line_numbers", "column"],
        "file_write": ["path", "content"],
        "file_append": ["path", "content"],
        "file_edit": ["path", "old_text", "new_text", "replace_all"],
        "file_glob": ["pattern"],
        "file_move": ["source", "destination"],
        "file_delete": ["path"],
        "http_request": ["url", "method", "headers", "body"],
        "bash": ["command"],
        "memory_save": ["section", "content"],
        "memory_append": ["section", "content"],
        "memory_retrieve": ["section"],
        "ask_user": ["question", "kind", "options"],
        "notify": ["message", "title"],
        "improvement_note": ["error", "diagnosis", "suggested_fix", "phase"],
    }
    agent(tools=False)
    assert "tools" not in model.requests[-1].body


def test_listing_the_tools_does_not_import_pydantic_ai():
    code = f"import sys, {registry.__name__} as r; r.list_tool_names(); print('pydantic_ai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
