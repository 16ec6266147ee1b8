"""The paths of a host's Ingresses, written so that ingress-nginx gives each request to the right route.

One regular expression or rewrite makes it read every path of that host as a regular expression, ignore case, and try
the longest text first. So on such a host each path is written out with its end and its case, and is padded until it
is longer than the paths that it outranks.
"""

from collections.abc import Iterable, Sequence

from constructs_lib.ingress.route import Route
from constructs_lib.routing.paths import Path

ROOT = Path("/")
MAX_LENGTH = 2000  # nginx reads words of up to 4096 bytes, and the template doubles each backslash


def needs_regex(route: Route) -> bool:
    return route.path.match == "regex" or bool(route.behaviour.keys() & {"strip_prefix", "rewrite"})


def host_regexes(routes: Sequence[Route]) -> dict[Path, str]:
    """Returns the text for each path of one host but the prefix "/", or nothing if they can stay as they are."""
    return _padded(route.path for route in routes) if any(map(needs_regex, routes)) else {}


def _padded(paths: Iterable[Path]) -> dict[Path, str]:
    texts: dict[Path, str] = {}
    for path in sorted(set(paths) - {ROOT}, key=lambda path: (path.rank, path.ignore_case)):
        text = _anchored(path)
        longest = max((len(written) for other, written in texts.items() if other.overlaps(path)), default=0)
        texts[path] = text if len(text) > longest else f"{text}(?#{'-' * (longest - len(text) - 3)})"
    return texts


def _anchored(path: Path) -> str:
    """Kubernetes wants a slash first. In a prefix, the one group has the rest of the request's path."""
    if path.match == "regex":
        return f"/{{0}}(?{'i' if path.ignore_case else '-i'}:{path.text})"
    end = r"\z" if path.match == "exact" else r"(?:/|\z)(.*)"
    return "/(?s-i)" + path.text[1:].replace(".", r"\.") + end
