"""Reports a hand-written `_acme-challenge` record that goes while a certificate of the app may need it."""

from collections.abc import Iterator

from constructs_lib.contract import ACME_LABEL
from gatehouse.review.change import Changes
from gatehouse.review.documents import at, items
from gatehouse.review.edge.certificates import Certificates, listed
from gatehouse.review.edge.challenges import SUMMARY
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import RELEASE
from gatehouse.review.readers.zone_text import Records, records_of, zone_files


def read(changes: Changes, new: Certificates) -> Iterator[Finding]:
    ours = {host for item in changes.everywhere for host in items(at(item.body, "data", SUMMARY, "hosts"))}
    hosts = {
        host
        for request in new.requests.values()
        for host in request.hosts
        if host.removeprefix("*.") not in ours and not at(new.solver(request.issuer, host), "http01")
    }
    for origin, before, after in _edited_zones(changes) if hosts else ():
        if lost := sorted(host for host in hosts if _leads_on(before, host) and not _leads_on(after, host)):
            text = f"loses the {ACME_LABEL} record of {listed(lost)}, so a renewal by DNS-01 can fail"
            yield Finding(Level.CHECK, origin.removesuffix("."), text)


def _leads_on(records: Records, host: str) -> bool:
    return any((f"{ACME_LABEL}.{host.removeprefix('*.')}.", kind) in records for kind in ("CNAME", "NS"))


def _edited_zones(changes: Changes) -> Iterator[tuple[str, Records, Records]]:
    for change in changes.of("ConfigMap", RELEASE):
        old, new = ({name: holder[key] for name, holder, key in zone_files(side)} for side in (change.old, change.new))
        for origin in (each for each in sorted(old.keys() & new.keys()) if old[each] != new[each]):
            if ACME_LABEL in old[origin].lower() and (parsed := records_of([old[origin], new[origin]], origin)):
                yield origin, parsed[0], parsed[1]
