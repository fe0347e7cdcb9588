"""A program that loads one file of LangChain tools, and calls them for the attempt's worker."""

import asyncio
import runpy
import sys
from types import ModuleType

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function

from bot0_dagster.agent.external_tools import sdk


def serve_tools(path: str) -> None:
    package = sys.modules.setdefault("agent_md", ModuleType("agent_md"))
    vars(package)["sdk"] = sys.modules["agent_md.sdk"] = sdk
    tools = {value.name: value for value in runpy.run_path(path).values() if isinstance(value, BaseTool)}
    sdk.send_message(
        result=[
            [name, tool.description, convert_to_openai_function(tool)["parameters"]]
            for name, tool in tools.items()
        ]
    )
    while True:
        name, arguments = sdk.receive_message()
        try:
            sdk.send_message(result=asyncio.run(tools[name].ainvoke(arguments)))
        except (Exception, SystemExit) as error:
            sdk.send_message(error=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    serve_tools(sys.argv[1])
