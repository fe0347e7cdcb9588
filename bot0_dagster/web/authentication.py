"""Route classes that authenticate a request and apply its user's row-level security."""

from collections.abc import Callable, Coroutine
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from bot0_dagster.db import database, tokens
from bot0_dagster.models.principal import Principal
from bot0_dagster.web import http_messages


class ConfinedRoute(APIRoute):
    """Authenticates before FastAPI reads the body, which a dependency could not do."""

    async def authenticate(self, request: Request) -> Principal:
        """Return the principal of `request`, or raise HTTPException."""
        raise NotImplementedError

    async def parse_request(self, request: Request) -> Request:
        """Return the request that the endpoint receives."""
        return request

    def get_route_handler(self) -> Callable[[Request], Coroutine[object, object, Response]]:
        handle_request = super().get_route_handler()

        async def handle_confined(request: Request) -> Response:
            request.state.principal = await self.authenticate(request)
            with database.confine(request.state.principal):
                return await handle_request(await self.parse_request(request))

        return handle_confined


class TokenRoute(ConfinedRoute):
    """Requires an API token. Row-level security applies to every token, including the operator's."""

    async def authenticate(self, request: Request) -> Principal:
        return Principal(await authenticate_request(request))


async def authenticate_request(request: Request) -> UUID:
    """Return the id of the user who owns the request's bearer token."""
    token = http_messages.get_bearer_token(request)
    if user_id := await run_in_threadpool(tokens.authenticate_api_token, token):
        return user_id
    message = "Send an API token, from `bot0 tokens create`, as `Authorization: Bearer`."
    raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


async def _get_principal(request: Request) -> Principal:
    principal: Principal = request.state.principal
    return principal


# The type of an endpoint's parameter that receives the principal of a `ConfinedRoute`.
CurrentPrincipal = Annotated[Principal, Depends(_get_principal)]
