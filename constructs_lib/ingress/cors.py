"""Which other sites may call a route from a browser."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from constructs_lib.checks.arguments import LABEL, check_number
from constructs_lib.checks.errors import shown, value_problems
from constructs_lib.ingress.text import check_header_names, known

_ORIGIN = re.compile(rf"\*|[a-z]+://(\*\.)?{LABEL}(\.{LABEL})*(:\d{{1,5}})?", re.ASCII)
_USUAL_PORT = re.compile(r"http://.*:80|https://.*:443")


@dataclass(frozen=True)
class Cors:
    """Lets pages from other origins call a route. The controller answers their preflight requests, before any login.

    Args:
        origins: Origins such as "https://example.com" or "https://*.example.com", or "*" for all.
        methods: The methods that they may use. Default: GET, HEAD, POST, PUT, PATCH, DELETE and OPTIONS.
        headers: The request headers that they may set. Default: Authorization and Content-Type.
        expose_headers: The response headers that they may read, besides the usual ones. Default: none.
        credentials: Whether they may send cookies. Default: False.
        max_age: The seconds for which a browser may remember a preflight's answer. Default: 600.
    """

    origins: Sequence[str]
    _: KW_ONLY
    methods: Sequence[str] = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
    headers: Sequence[str] = ("Authorization", "Content-Type")
    expose_headers: Sequence[str] = ()
    credentials: bool = False
    max_age: int = 600

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            for argument in ("origins", "methods", "headers", "expose_headers"):
                vars(self)[argument] = problems.members(argument, getattr(self, argument))
            for origin in self.origins:
                if not isinstance(origin, str) or not _ORIGIN.fullmatch(origin) or _USUAL_PORT.fullmatch(origin):
                    problems.add(
                        f"origins has {shown(origin)}; write it as a browser sends it, such as 'https://example.com': "
                        "in lower case, with no path, final slash or usual port"
                    )
            for method in self.methods:
                if not isinstance(method, str) or not re.fullmatch("[A-Z]+", method):
                    problems.add(f"methods has {shown(method)}; list methods in capitals, such as 'PUT'")
            if not problems.found and not (self.origins and self.methods):
                problems.add("origins and methods each need a member; or leave cors= out")
            if "*" in self.origins and (self.credentials or len(self.origins) > 1):
                problems.add("origins has '*', which goes with neither credentials nor other origins; name each origin")
            check_header_names(problems, "headers", self.headers)
            check_header_names(problems, "expose_headers", self.expose_headers)
            if known(problems, "max_age", self.max_age):
                check_number(problems, "max_age", self.max_age, 1)
