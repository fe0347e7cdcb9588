import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.agent.prompts import substitution


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$ARGUMENTS[1] $0 $1 [$2] [$ARGUMENTS[7]]", "two one two [] []"),
        ("$ARGUMENTS", "one\ntwo"),
        ("$1.50, $1,000, $10 or $5", "$1.50, $1,000, $10 or $5"),
        ("${CITY} ${UNSET} {date}", "Rome ${UNSET} {date}"),
        ('!`echo "$1" | tr a-z A-Z` !`echo $CITY`', "TWO Rome"),
        ("!`echo no >&2; exit 3`", "[The command failed: no]"),
    ],
)
def test_placeholders_are_expanded(deployment, text, expected):
    deployment.write_env(CITY="Rome")
    assert substitution.expand_placeholders(text, ["one", "two"], deployment.workspace) == expected


@given(
    st.lists(st.sampled_from(["!`touch ran`", "$(touch ran)", "${HOME}", "$0", ";", "'", '"', "\\1", " "]))
)
def test_an_argument_stays_text(shared_deployment, parts):
    argument = f"<{''.join(parts)}>"
    expanded = substitution.expand_placeholders(
        '$0 !`printf %s "$ARGUMENTS"`', [argument], shared_deployment.workspace
    )
    assert expanded == f"{argument} {argument}"
    assert not (shared_deployment.workspace / "ran").exists()
