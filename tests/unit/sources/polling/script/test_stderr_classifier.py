import pytest

from bot0_dagster.sources.polling.script.stderr_classifier import classify_output


@pytest.mark.parametrize(
    ("stderr", "error_class", "line_index"),
    [
        (
            "Traceback:\n  line 401\nurllib.error.HTTPError: HTTP Error 503: Service Unavailable",
            "transient",
            -1,
        ),
        ("curl: (22) The requested URL returned error: 429", "transient", 0),
        (
            "TypeError: fetch failed\n  [cause]: Error: getaddrinfo ENOTFOUND x\n}\nNode.js v20",
            "transient",
            1,
        ),
        ("HTTP 403: API rate limit exceeded", "transient", 0),
        ("  throw new Error(`bad`)\nError: 401 Unauthorized\n    at x.ts:5:1\nNode.js v20", "auth", 1),
        ("token has expired", "auth", 0),
        ("FileNotFoundError: no file named x", "script_bug", 0),
        ("TypeError: get() got an unexpected keyword argument 'timeout'", "script_bug", 0),
        ("  File \"x.py\", line 503\n    check(timeout=401)\nKeyError: 'comments'", "script_bug", -1),
        ("TypeError: x is undefined\n    at detect.ts:401:15", "script_bug", 0),
        ("detect.sh: line 503: jq: command not found", "script_bug", 0),
    ],
)
def test_a_failure_is_classified_by_its_error_line(stderr, error_class, line_index):
    failure = classify_output(stderr, "", 1)
    assert failure.error_class == error_class
    assert failure.message == stderr.splitlines()[line_index].strip()
