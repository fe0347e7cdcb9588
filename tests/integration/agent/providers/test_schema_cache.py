from dataclasses import replace

import pytest
from pydantic_ai.models import Model, ModelRequestParameters

from bot0_dagster.agent.providers.model_factory import get_model
from bot0_dagster.agent.tool_schemas import get_definition
from bot0_dagster.agent.tools.registry import list_built_in_tools
from bot0_dagster.models.providers import PROVIDERS, ModelChoice

PARAMETERS = ModelRequestParameters(function_tools=list(map(get_definition, list_built_in_tools())))


@pytest.fixture(params=PROVIDERS)
def provider_model(request):
    """A model of each registered provider. No test here sends a request."""
    provider = PROVIDERS[request.param]
    return get_model(
        ModelChoice(request.param, provider.default_model or "stub", "http://127.0.0.1/v1", "key")
    )


@pytest.mark.parametrize("tool_count", [0, 3, None])
def test_the_cached_conversion_equals_the_librarys(provider_model, tool_count):
    parameters = replace(PARAMETERS, function_tools=PARAMETERS.function_tools[:tool_count])
    expected = Model.customize_request_parameters(provider_model, parameters)
    provider_model.customize_request_parameters(PARAMETERS)
    assert provider_model.customize_request_parameters(parameters) == expected
    assert provider_model.customize_request_parameters(parameters) == expected


def test_unchanged_tools_are_converted_once(provider_model):
    first, second = (provider_model.prepare_request(None, PARAMETERS)[1].function_tools[0] for _ in range(2))
    assert first.parameters_json_schema is second.parameters_json_schema
