"""Checks on the text that a route puts into a controller's configuration."""

import re
from collections.abc import Iterable, Mapping

from constructs_lib.checks.arguments import LABEL, MAX_PORT
from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.routing.syntax import HEADER_NAME, HEADER_VALUE, is_local

URL_PATH = r"/(?:[-a-zA-Z0-9_.~/?&=+,:@]|%[0-9A-Fa-f]{2})*"
HOST = rf"(?i:{LABEL}(?:\.{LABEL})*\.?|\[[0-9a-f:.]+\])"
_URL = re.compile(rf"https?://(?P<host>{HOST})(?::(?P<port>\d{{1,5}}))?(?:{URL_PATH})?", re.ASCII)


def known(problems: Problems, argument: str, value: object) -> bool:
    """Refuses a CDKTF token."""
    if is_token(value):
        problems.add(f"{argument} is a CDKTF token, but a route is checked and reviewed at synth; write the value")
    return not is_token(value)


def check_url(problems: Problems, argument: str, url: str, *, remote: bool = False) -> None:
    """With `remote`, the controller itself connects to it."""
    if not known(problems, argument, url):
        return
    parts = _URL.fullmatch(url)
    if "@" in url.partition("//")[2].partition("/")[0]:  # not quoted back, as it may have a password
        problems.add(f"{argument} has a user name, which would be in every plan; remove it")
    elif not parts or not 1 <= int(parts["port"] or 1) <= MAX_PORT:
        problems.add(f"{argument} is {shown(url)}; write a URL such as 'https://example.com/path', percent-encoded")
    elif remote:
        check_remote(problems, argument, parts["host"])


def check_remote(problems: Problems, argument: str, host: str) -> None:
    if is_local(host):
        problems.add(f"{argument} has {host}, which for the controller is its own pod or node; name another server")


def check_header_names(problems: Problems, argument: str, names: Iterable[object]) -> None:
    seen = set()
    for name in names:
        if not isinstance(name, str) or not HEADER_NAME.fullmatch(name) or name.lower() in seen:
            problems.add(f"{argument} has {shown(name)}; name each once, in letters, digits, '-' and '_'")
        seen.add(str(name).lower())


def check_headers(problems: Problems, argument: str, headers: Mapping[str, str | None]) -> None:
    check_header_names(problems, argument, headers)
    for name, text in headers.items():
        if text is not None and not (isinstance(text, str) and HEADER_VALUE.fullmatch(text)):
            problems.add(f"{argument}[{name!r}] is {shown(text)}; use printable ASCII, or None to remove it")
