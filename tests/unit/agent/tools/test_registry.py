import importlib
import pkgutil

from bot0_dagster.agent import tools
from bot0_dagster.agent.tools import registry
from bot0_dagster.agent.tools.declaration import Tool
from bot0_dagster.models.event import QUESTION_TOOL


def test_every_declared_tool_is_registered():
    modules = [
        importlib.import_module(f"{tools.__name__}.{module.name}")
        for module in pkgutil.iter_modules(tools.__path__)
    ]
    declared = {value for module in modules for value in vars(module).values() if isinstance(value, Tool)}
    assert declared == set(registry.list_built_in_tools())


def test_built_in_names_are_unique():
    names = registry.list_built_in_names()
    assert len(names) == len(set(names))


def test_the_question_tool_is_built_in():
    assert QUESTION_TOOL in registry.list_built_in_names()
