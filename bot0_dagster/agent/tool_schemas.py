"""Derives from a tool's declaration the definition that the model gets, and the validator of its calls."""

from functools import cache
from types import MethodType

import pydantic_ai
from pydantic import TypeAdapter
from pydantic_ai import ToolDefinition

from bot0_dagster.agent.tools.declaration import Arguments, Tool, ToolFunction

_ARGUMENTS_ADAPTER = TypeAdapter(Arguments)


def get_definition(tool: Tool) -> ToolDefinition:
    if tool.parameters_schema is None:
        return _get_function_definition(tool.name, tool.function)
    return ToolDefinition(
        name=tool.name, description=tool.description, parameters_json_schema=tool.parameters_schema
    )


def validate_arguments(tool: Tool, raw_arguments: str | Arguments | None) -> Arguments:
    """Parse `raw_arguments`, or raise ValidationError. A tool with its own schema gets any JSON object."""
    if raw_arguments and isinstance(raw_arguments, str):
        arguments = _ARGUMENTS_ADAPTER.validate_json(raw_arguments)
    else:
        arguments = _ARGUMENTS_ADAPTER.validate_python(raw_arguments or {})
    if tool.parameters_schema is None:
        arguments = _parse_signature(tool.function).function_schema.validator.validate_python(arguments)
    return arguments


@cache
def _get_function_definition(name: str, function: ToolFunction) -> ToolDefinition:
    inspected = _parse_signature(function)
    return ToolDefinition(
        name=name,
        description=inspected.description,
        parameters_json_schema=inspected.function_schema.json_schema,
    )


@cache
def _parse_signature(function: ToolFunction) -> pydantic_ai.Tool[None]:
    """Binding the first parameter, which is the ToolContext, leaves it out of the schema."""
    return pydantic_ai.Tool(MethodType(function, object()), takes_ctx=False)
