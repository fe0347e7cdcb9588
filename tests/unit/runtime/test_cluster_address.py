import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.runtime.cluster import Address


@pytest.mark.parametrize("text", ["0.0.0.0", "http://a", "a:0", "a:99999", "a b"])
def test_an_address_must_be_reachable_by_other_machines(text):
    with pytest.raises(Bot0Error, match="other machines reach"):
        Address.parse_or_allocate(text)
