"""The import graph of the package. import-linter checks the order of its layers."""

import subprocess
import sys

import grimp
import pytest


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("bot0_dagster", exclude_type_checking_imports=True, cache_dir=None)
    assert [module for module in graph.modules if is_in_cycle(graph, module)] == []


def is_in_cycle(graph, module):
    return not graph.find_modules_directly_imported_by(module).isdisjoint(
        graph.find_downstream_modules(module)
    )


@pytest.mark.parametrize("library", ["dagster", "pydantic_ai", "fastapi", "alembic"])
def test_the_cli_starts_without_a_slow_library(library, cli_modules):
    assert library not in cli_modules


@pytest.fixture(scope="module")
def cli_modules():
    code = """
import sys
from bot0_dagster.cli import main
for module_name in main.COMMANDS_BY_MODULE:
    main.load_group(module_name)
print(*sys.modules)
"""
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()
