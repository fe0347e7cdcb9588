"""Caches the conversion of tool schemas to a provider's dialect, which pydantic-ai repeats per request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

from pydantic_ai import ToolDefinition
from pydantic_ai.models import Model, ModelRequestParameters


class SchemaCacheMixin(Model):
    """List this before a model class. A WrapperModel cannot do it: the wrapped model calls its own hook."""

    # The tools of the latest request, before and after the conversion.
    _cached_tools: tuple[Sequence[ToolDefinition], Sequence[ToolDefinition]] = [], []

    @override
    def customize_request_parameters(
        self, model_request_parameters: ModelRequestParameters
    ) -> ModelRequestParameters:
        parameters, (original_tools, converted_tools) = model_request_parameters, self._cached_tools
        if parameters.function_tools == original_tools:
            customized = super().customize_request_parameters(replace(parameters, function_tools=[]))
            return replace(customized, function_tools=list(converted_tools))
        customized = super().customize_request_parameters(parameters)
        self._cached_tools = list(parameters.function_tools), list(customized.function_tools)
        return customized
