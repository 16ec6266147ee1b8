"""The URL that is followed."""

import re
from dataclasses import dataclass
from typing import Self

import httpx
import typer

from constructs_lib.checks.arguments import LABEL, is_ip_address


@dataclass(frozen=True)
class Url:
    scheme: str | None
    """None if it was left out."""
    host: str
    path: str
    """Decoded, as routes match it."""
    target: str
    """The path and the query, as they are sent."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """No message quotes the text, as it may hold a password or a token."""
        has_scheme = bool(re.match(r"[a-zA-Z][-+.\w]*://", text))
        try:
            url = httpx.URL(text if has_scheme else f"http://{text}")
            host = url.raw_host.decode().removesuffix(".")
        except (httpx.InvalidURL, ValueError):
            raise _wrong("it is not a URL") from None
        if url.scheme not in ("http", "https"):
            raise _wrong("only http and https can be followed")
        if url.userinfo:
            raise _wrong("it has a user name or a password, and this command sends no credentials")
        if is_ip_address(host) or not re.fullmatch(rf"{LABEL}(\.{LABEL})*", host):
            raise _wrong("routes go by a host's DNS name, and it has none")
        return cls(url.scheme if has_scheme else None, host, url.path, url.raw_path.decode())


def _wrong(reason: str) -> typer.BadParameter:
    return typer.BadParameter(f"{reason}; write one like https://app.example.com/api", param_hint="URL")
