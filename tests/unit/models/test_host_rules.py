from ipaddress import IPv4Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.models.hosts import HostRule, Origin, SecretBinding, is_public_address


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "192.168.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "::1",
        "fe80::1",
        "fd00::1",
    ],
)
def test_private_addresses_are_not_public(address):
    assert not is_public_address(ip_address(address))


@given(st.ip_addresses(v=4), st.sampled_from(["::ffff:", "64:ff9b::"]))
def test_an_ipv4_address_is_classified_the_same_inside_ipv6(address, prefix):
    assert is_public_address(ip_address(f"{prefix}{address}")) == is_public_address(address)
    assert is_public_address(IPv4Address("8.8.8.8"))


@given(st.from_regex(r"[a-z]{1,8}", fullmatch=True))
def test_a_similar_host_name_does_not_match(word):
    rules = [HostRule.parse("Example.com"), HostRule.parse("*.example.com")]
    binding = SecretBinding.parse("KEY GET https://example.com/api")
    for host in (f"{word}example.com", f"example.com.{word}", f"example.com@{word}", f"{word}#.example.com"):
        assert not any(rule.matches_origin(Origin.from_url(f"https://{host}/api")) for rule in rules)
        assert not binding.matches_request("GET", f"https://{host}/api")
    assert rules[1].matches_origin(Origin.from_url(f"https://{word}.example.com"))
    assert binding.matches_request("GET", f"https://EXAMPLE.com:443/api/{word}")
    assert not binding.matches_request("GET", f"http://example.com/api/{word}")
