"""The words for the settings that a controller has on both engines."""

from collections.abc import Iterator
from dataclasses import dataclass

from constructs_lib.routing import traefik
from gatehouse.review.change import Change
from gatehouse.review.clauses import Clause, check, routine
from gatehouse.review.edge.addresses import Addresses
from gatehouse.review.fields import arrow
from gatehouse.review.readers.route_guards import narrowed

FORWARDED_FOR, PROXY_PROTOCOL = "X-Forwarded-For", "the PROXY protocol"
_SCRAPING = {"prometheus.io/scrape": "true", "prometheus.io/port": str(traefik.PROBE_PORT)}


@dataclass(frozen=True)
class _Switch:
    on: str
    off: str

    def compare(self, old: object, new: object) -> Iterator[Clause]:
        if bool(old) != bool(new):
            yield routine(self.on if new else self.off)


LOG = _Switch("logs each request", "does not log requests")
METRICS = _Switch(f"serves Prometheus metrics on port {traefik.PROBE_PORT} of each pod", "no longer serves metrics")


def default_tls(old: object, new: object) -> Iterator[Clause]:
    if old and new and old != new:
        yield routine(f"default certificate {arrow(old, new)}")
    elif old != new:
        yield routine(f"has the default certificate {new}") if new else check(f"loses its default certificate {old}")


def proxies(way: str, old: Addresses, new: Addresses) -> Iterator[Clause]:
    """A trusted proxy can claim any address, and so pass every allow-list. One that is dropped hides its clients."""
    if gained := new.beyond(old):
        yield check(f"{'now also ' * bool(old)}takes the client's address by {way} from {gained}")
    if lost := narrowed(old, new):
        yield check(f"no longer takes the client's address by {way} from {lost}")


def take_scraping(change: Change, *annotations: str) -> None:
    for name, text in _SCRAPING.items():
        if all(each in (None, text) for each in change.get(*annotations, name)):
            change.take(*annotations, name)
    if all(side in (None, {}, _SCRAPING) for side in change.get(*annotations)):
        change.take(*annotations)  # one side may be empty, or absent


def take_usual(change: Change, usual: object, *path: str) -> tuple[object, object]:
    """Returns both values at `path`. They count as explained if the usual one comes or goes."""
    return change.take(*path) if change.get(*path) in ((None, usual), (usual, None)) else change.get(*path)
