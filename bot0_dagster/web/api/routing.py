"""The API's route class, which keeps JSON numbers exact in requests and responses."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json, Scrubber
from bot0_dagster.errors import Bot0Error
from bot0_dagster.web import http_messages, request_bodies
from bot0_dagster.web.authentication import TokenRoute

Limit = Annotated[int, Query(ge=1, le=10_000)]


class _ParsedRequest(Request):
    """A request whose body is already parsed, and whose input Postgres can store."""

    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._raw_body = body
        try:
            self._value = exact_json.parse_json(body.decode("utf-8-sig"), "The body") if body else None
        except UnicodeDecodeError:
            raise Bot0Error("The body is not UTF-8.") from None
        scrubber = Scrubber()
        scrubber.scrub([self._value, *self.path_params.values(), *self.query_params.values()])
        if scrubber.note:
            raise Bot0Error("The request contains a NUL, a lone surrogate or a number that cannot be stored.")

    async def body(self) -> bytes:
        return self._raw_body

    async def json(self) -> Json:
        return self._value


class ApiRoute(TokenRoute):
    """An endpoint's return annotation is its response model, which FastAPI uses only for the OpenAPI schema.

    The result is serialized by `exact_json`, since pydantic would write each exact number as a string.
    """

    def __init__(self, path: str, endpoint: Callable[..., object], **options: Any) -> None:
        @wraps(endpoint)
        def call_endpoint(**arguments: object) -> Response:
            result = endpoint(**arguments)
            return result if isinstance(result, Response) else http_messages.ExactJsonResponse(result)

        super().__init__(path, call_endpoint, **options)

    async def parse_request(self, request: Request) -> Request:
        return await run_in_threadpool(_ParsedRequest, request, await http_messages.read_body(request))


def create_router() -> APIRouter:
    """Return a router for one resource. The name of each endpoint is its public operation id."""
    return APIRouter(
        prefix="/api",
        route_class=ApiRoute,
        # This only documents the token in the schema. `TokenRoute` checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": request_bodies.Failure}, "5XX": {"model": request_bodies.Failure}},
        generate_unique_id_function=lambda route: route.name,
    )
