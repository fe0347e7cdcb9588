"""Writes and parses agent files without a database."""

import textwrap

from bot0_dagster.agent_files.file_parser import parse_agent_file

FULL_FRONTMATTER = """
name: The Clerk
description: "Sorts --- and files"
model: {provider: acme-ai, name: big, url: "http://127.0.0.1:9"}
trigger:
  type: watch
  paths: ~/inbox
  debounce: 250ms
  filters: {include: "*.pdf", exclude: [.DS_Store]}
settings: {temperature: 0.2, max_tokens: 99, timeout: 45, max_tool_calls: null}
paths:
  books: {path: ./books, description: The ledgers}
history: medium
confirm: file_write
auto_approve: all
confirm_timeout: 2h
"""


def write_agent(workspace, frontmatter="", body="Do the task.", name="agent"):
    path = workspace / "agents" / f"{name}.md"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"---\n{textwrap.dedent(frontmatter).strip()}\n---\n{body}\n")
    return path


def parse_agent(workspace, *arguments, **options):
    return parse_agent_file(write_agent(workspace, *arguments, **options), workspace)


def parse_definition(workspace, *arguments, **options):
    return parse_agent(workspace, *arguments, **options).build_definition()
