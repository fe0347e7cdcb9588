"""The CPU of one model call at each layer, from the SDK up to a whole attempt."""

import asyncio
import multiprocessing
import statistics
import time

from pydantic_ai import Agent, FunctionToolset, ModelRequest, Tool
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters

from bot0_dagster.agent.providers.model_factory import get_model
from bot0_dagster.agent.tool_schemas import get_definition
from bot0_dagster.agent.tools.declaration import has_built_in_tools
from bot0_dagster.agent.tools.registry import list_built_in_tools
from bot0_dagster.config import get_settings
from bot0_dagster.execution import attempt_pool
from bot0_dagster.models.providers import choose_model
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import Model

CALLS, CONCURRENCY, ROUNDS = 200, 10, 5


def serve_model(pipe):
    """Serve the stub in a separate process, so that its CPU is not counted."""
    with Model() as model:
        pipe.send(model.settings)
        pipe.recv()


def measure_layers(deployment, report_figure):
    parent_pipe, child_pipe = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve_model, args=[child_pipe]).start()
    deployment.write_env(**parent_pipe.recv(), BOT0_DAILY_TOKENS=10**9)
    model = get_model(choose_model(None, get_settings()))
    definitions = [
        get_definition(tool) for tool in list_built_in_tools() if tool.is_offered is has_built_in_tools
    ]
    tools = [
        Tool.from_schema(print, one.name, one.description, one.parameters_json_schema) for one in definitions
    ]
    parameters = ModelRequestParameters(function_tools=definitions)
    with_tools = Agent(model, toolsets=[FunctionToolset(tools)])
    trigger = store_trigger(response_prompt="Look.", concurrency=CONCURRENCY, budget_tokens=10**9)

    def build_batch(call):
        async def run_batch():
            for _ in range(CALLS // CONCURRENCY):
                await asyncio.gather(*(call() for _ in range(CONCURRENCY)))

        return lambda: asyncio.run_coroutine_threadsafe(run_batch(), attempt_pool.get_event_loop()).result()

    messages, message = [ModelRequest.user_text_prompt("Look.")], {"role": "user", "content": "Look."}
    layers = {
        "the OpenAI SDK, no tools": build_batch(
            lambda: model.client.chat.completions.create(model="a", messages=[message])
        ),
        "pydantic-ai's direct request, with the tools": build_batch(
            lambda: model_request(model, messages, model_request_parameters=parameters)
        ),
        "its agent, with the tools": build_batch(lambda: with_tools.run("Look.")),
        "a whole attempt in bot0": lambda: (enqueue_events(trigger, *range(CALLS)), process_events()),
    }
    samples = {name: [] for name in layers}
    for name, work in [*layers.items()] * ROUNDS:
        before = time.process_time()
        work()
        samples[name].append(1000 * (time.process_time() - before) / CALLS)
    for name, times in samples.items():
        report_figure(f"CPU: {name}", f"{statistics.median(times):.1f} ms")
    parent_pipe.send(None)
