"""Classifies the failure of a user's script by its stderr, which is the only signal that it gives."""

import re

from bot0_dagster.models.poll import ErrorClass, PollFailure

# An HTTP status code, but not a line number, a port or part of a path.
_STATUS_CODE = r"(?<![\w:./-])(?<!line )({})(?![\w/-]|[:.]\d)"
_NETWORK_ERROR = re.compile(
    r"\bE(NOTFOUND|AI_AGAIN|NETUNREACH|HOSTUNREACH)|getaddrinfo|name resolution|not resolve|failed to resolve"
    r"|name or service not known|nodename nor servname|network is (unreachable|down)|no route to host",
    re.IGNORECASE,
)
_TRANSIENT_ERROR = re.compile(
    _STATUS_CODE.format(r"408|429|50[0234]|52\d")
    + r"|rate.?limit|too many requests|unavailable|timed? ?out|temporarily|try again|fetch failed"
    r"|connection ?(refused|reset|aborted|error)|failed to connect|ECONN(REFUSED|RESET)",
    re.IGNORECASE,
)
_AUTH_ERROR = re.compile(
    _STATUS_CODE.format("401|403")
    + r"|unauthori[sz]ed|forbidden|authentication|bad credentials|(token|session) (has |is )?expired"
    r"|(expired|invalid)[ _](token|api.key|grant|credentials)",
    re.IGNORECASE,
)
_PROGRAMMING_ERROR = re.compile(
    r"(Attribute|Import|Index|Key|Name|Reference|Syntax|Type)Error: (?!fetch failed)"
)
_ERROR_LINE = re.compile(r"^\s*(\[cause\]: )?[\w.]*(Error|Exception)\b[^(]*(:|$)|^(fatal|error|curl):")

# For the errors that a script meets under bot0 but not when it is run by hand.
_HINTS = {
    "Permission denied": "a script cannot read .env, bot0's home, or a new file beside either: use $TMPDIR",
    "No module named": "a script is stored alone: list its packages in a PEP 723 block",
}


def classify_output(stderr: str, stdout: str, exit_code: int | None) -> PollFailure:
    """Return the failure that the last error line describes. The rest of a traceback only quotes code."""
    lines = [line for line in (stderr or stdout).splitlines() if line.strip()]
    line = ([line for line in lines if _ERROR_LINE.search(line)] or lines or [""])[-1].strip()
    if stderr:
        message = line + next((f" ({hint})" for phrase, hint in _HINTS.items() if phrase in line), "")
    elif exit_code and exit_code < 0:
        message = f"The script was killed by signal {-exit_code}. {line}"
    else:
        message = f"The script ended with exit code {exit_code}. {line}"
    return PollFailure(
        error_class=classify_error_text(line),
        message=message,
        exit_code=exit_code,
        is_network_error=bool(_NETWORK_ERROR.search(line)),
    )


def classify_error_text(text: str) -> ErrorClass:
    """Return the class of an error that a user's program printed."""
    if _PROGRAMMING_ERROR.match(text):
        return "script_bug"
    # GitHub reports a rate limit as 403, so transient causes take precedence.
    if _NETWORK_ERROR.search(text) or _TRANSIENT_ERROR.search(text):
        return "transient"
    return "auth" if _AUTH_ERROR.search(text) else "script_bug"
