import pytest

from bot0_dagster import errors

ERROR_CLASSES = [
    value
    for value in vars(errors).values()
    if isinstance(value, type) and issubclass(value, errors.Bot0Error)
]


def test_each_error_class_has_its_own_code():
    assert len({error_class.code for error_class in ERROR_CLASSES}) == len(ERROR_CLASSES)


@pytest.mark.parametrize(
    ("status", "expected"), [(400, False), (401, False), (404, False), (408, True), (429, True), (503, True)]
)
def test_http_status_determines_whether_an_error_is_retryable(status, expected):
    assert errors.HttpError(status, None).retryable is expected
    assert errors.ComposioError("Failed.", status).retryable is expected


def test_wrapped_error_names_its_field_and_keeps_its_message():
    with pytest.raises(errors.FieldError, match="Too low") as raised, errors.wrap_field_errors("budget_usd"):
        raise errors.Bot0Error("Too low.")
    assert raised.value.field == "budget_usd"
