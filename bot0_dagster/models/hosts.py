"""The rules for which hosts an agent may call, and which requests carry a secret."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote, urlsplit

from bot0_dagster.config import is_variable_name
from bot0_dagster.errors import Bot0Error

HTTP_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

# IPv6 ranges whose last 32 bits are an IPv4 address.
_IPV4_EMBEDDING_NETWORKS = [ip_network(prefix) for prefix in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]
_HOST_RULE = re.compile(r"(\*|(?:\*\.)?[\w.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?")


def is_public_address(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
            return is_public_address(IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.teredo or address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


@dataclass(frozen=True)
class Origin:
    scheme: str
    host: str
    port: int

    @classmethod
    def from_url(cls, url: str) -> Origin:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
            port = parts.port or (443 if parts.scheme == "https" else 80)
            return cls(parts.scheme, parts.hostname.rstrip(".").encode("idna").decode(), port)
        except ValueError:
            raise Bot0Error(f"{url!r} is not an http or https URL.") from None


@dataclass(frozen=True)
class HostRule:
    """`example.com`, `*.example.com` or `*`, with or without a port."""

    pattern: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> HostRule:
        if not (match := _HOST_RULE.fullmatch(text.strip().lower())):
            raise Bot0Error(f"{text!r} is not a host, such as example.com, *.example.com or localhost:8080.")
        return cls(match[1].strip("[]").rstrip("."), int(match[2]) if match[2] else None)

    def matches_exactly(self, origin: Origin) -> bool:
        """Only a rule that matches exactly allows a private address."""
        return origin.host == self.pattern and self.port in (None, origin.port)

    def matches_origin(self, origin: Origin) -> bool:
        is_wildcard_match = self.pattern.startswith("*") and origin.host.endswith(self.pattern[1:])
        return self.matches_exactly(origin) or (is_wildcard_match and self.port in (None, origin.port))


@dataclass(frozen=True)
class SecretBinding:
    """A variable whose value is added to requests with these methods, under this prefix."""

    variable: str
    methods: tuple[str, ...]
    prefix: str
    header: str | None

    @classmethod
    def parse(cls, text: str) -> SecretBinding:
        match = re.fullmatch(r"\s*([A-Za-z_]\w*)\s+([A-Za-z,]+)\s+(\S+)(?:\s+([\w-]+))?\s*", text)
        if (
            not match
            or not is_variable_name(match[1])
            or not {*match[2].upper().split(",")} <= {*HTTP_METHODS}
        ):
            # The text may be a secret pasted by mistake, so the message omits it.
            raise Bot0Error("Write --http-secret 'VARIABLE GET,POST https://host/path [HEADER]'.")
        Origin.from_url(match[3])
        return cls(match[1], tuple(match[2].upper().split(",")), match[3], match[4])

    @property
    def host_rule(self) -> HostRule:
        origin = Origin.from_url(self.prefix)
        return HostRule(origin.host, origin.port)

    def matches_request(self, method: str, url: str) -> bool:
        path = urlsplit(url).path
        # The server would resolve `..` to a path outside the prefix.
        has_traversal = ".." in re.split(r"[/\\;]", unquote(unquote(path)))
        is_under_prefix = f"{path}/".startswith(urlsplit(self.prefix).path.rstrip("/") + "/")
        return (
            method in self.methods
            and Origin.from_url(url) == Origin.from_url(self.prefix)
            and is_under_prefix
            and not has_traversal
        )

    def build_headers(self, value: str) -> dict[str, str]:
        return {self.header: value} if self.header else {"Authorization": f"Bearer {value}"}


def is_loopback_host(host: str) -> bool:
    """Judge by the text of `host` alone, with no DNS lookup."""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
