"""The route classes of the console, one for each way to authenticate."""

from uuid import UUID

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException

from bot0_dagster.common.text import UNSTORABLE
from bot0_dagster.db import daemons, signing
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.web import http_messages, login, origins
from bot0_dagster.web.authentication import ConfinedRoute


class ConsoleRoute(ConfinedRoute):
    """Checks the host and the input of a request. A subclass identifies the user."""

    async def authenticate(self, request: Request) -> Principal:
        origins.require_own_host(request)
        http_messages.check_content_length(request)
        form = await request.form(max_files=0) if request.method == "POST" else FormData()
        if any(UNSTORABLE.search(str(text)) for text in [*form.values(), *request.query_params.values()]):
            raise HTTPException(400, "The request contains a character that cannot be stored.")
        return await run_in_threadpool(self._get_principal, request, form)

    def identify_user(self, request: Request, form: FormData) -> UUID:
        """Return the id of the request's user, or raise HTTPException."""
        raise NotImplementedError

    def _get_principal(self, request: Request, form: FormData) -> Principal:
        # As in the CLI, the operator needs no database role.
        user_id = self.identify_user(request, form)
        return OPERATOR if user_id == daemons.get_local_daemon().user_id else Principal(user_id)


class LoginRequiredRoute(ConsoleRoute):
    """Requires the login cookie and, for a POST, the CSRF token of the console's forms."""

    def identify_user(self, request: Request, form: FormData) -> UUID:
        if not (ids := login.read_cookie(request)):
            raise HTTPException(401, login.LOGIN_INSTRUCTIONS)
        if request.method == "POST" and signing.verify_token("form", str(form.get("token", ""))) != ids:
            raise HTTPException(403, "The form's token is missing or invalid. Reload the page.")
        request.state.token = signing.sign_ids("form", *ids)
        return ids[0]


class LoginLinkRoute(ConsoleRoute):
    """Requires the signed `key` of a login link in the path."""

    def identify_user(self, request: Request, form: FormData) -> UUID:
        return login.verify_link("login", request.path_params["key"])[0]


class ApprovalLinkRoute(ConsoleRoute):
    """Requires the signed `key` of an approval link in the path, and sets `request.state.approval_id`."""

    def identify_user(self, request: Request, form: FormData) -> UUID:
        user_id, request.state.approval_id = login.verify_link("approval", request.path_params["key"])
        return user_id
