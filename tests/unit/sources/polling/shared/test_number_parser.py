from decimal import Decimal

import pytest
from babel.numbers import format_currency
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.polling.shared.number_parser import parse_number


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("$1,299", "1299"),
        ("2 for £5.50", "5.50"),
        ("CHF 1'299.50", "1299.50"),
        ("₹1,29,999", "129999"),
        ("1.299.000 ₫", "1299000"),
        ("35€99", "35.99"),
        ("0.299", "0.299"),
        ("$.75", "0.75"),
        ("-3.5 °C", "-3.5"),
        ("Kettle - 20", "20"),
        ("12.5%", "12.5"),
        ("Rs. 450", "450"),
        ("12 left, 30 sold", "12"),
        ("$20 24 pack", "20"),
        ("$1.2M", "1200000"),
        ("12.5K followers", "12500"),
        ("Was $59.99 Now $39.99", "39.99"),
        ("Save $20! $39.99", "39.99"),
    ],
)
def test_a_number_is_found_in_text(text, number):
    assert parse_number(text, "").value == Decimal(number)


def test_an_ambiguous_number_needs_a_locale():
    with pytest.raises(Bot0Error, match="Set the locale"):
        parse_number("1.299 €", "")
    assert [parse_number("1.299 €", locale).value for locale in ("de", "en-US")] == [
        1299,
        Decimal("1.299"),
    ]


@given(
    st.decimals(0, 10**8, places=2),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "hi_IN", "pt_BR", "sv_SE", "pl_PL", "nl_NL"]),
    st.sampled_from(["EUR", "USD", "GBP"]),
)
def test_a_price_in_any_locale_survives_a_round_trip(amount, locale, currency):
    assert parse_number(format_currency(amount, currency, locale=locale), "").value == amount
