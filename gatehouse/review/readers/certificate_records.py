"""Reports the changes to CAA and `_acme-challenge` records that stop a certificate of the app from being renewed."""

from collections import defaultdict
from collections.abc import Iterator

from constructs_lib.contract import ACME_LABEL
from gatehouse.review.change import Changes
from gatehouse.review.documents import at, items
from gatehouse.review.edge.certificates import Certificates, listed, server_of
from gatehouse.review.edge.challenges import SUMMARY
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import RELEASE
from gatehouse.review.readers.zone_text import Records, readable, records_of, zone_files


def read(changes: Changes, new: Certificates) -> Iterator[Finding]:
    hosts = {host: request.issuer for request in new.requests.values() for host in request.hosts}
    ours = {host for item in changes.everywhere for host in items(at(item.body, "data", SUMMARY, "hosts"))}
    for origin, before, after in _edited_zones(changes) if hosts else ():
        said: dict[str, list[str]] = defaultdict(list)
        for host, issuer in sorted(hosts.items()):
            name = f"{host.removeprefix('*.')}."
            if not f".{name}".endswith(f".{origin}"):
                continue
            had, has = (
                any((f"{ACME_LABEL}.{name}", kind) in side for kind in ("CNAME", "NS")) for side in (before, after)
            )
            if had and not has and name[:-1] not in ours and not at(new.solver(issuer, host), "http01"):
                said[f"loses the {ACME_LABEL} record of {{}}, so a renewal by DNS-01 can fail"].append(host)
            earlier, later = (_authorities(side, name, wild=host.startswith("*")) for side in (before, after))
            if sentence := _caa(earlier, later, server_of(new.issuers.get(issuer))):
                said[sentence].append(host)
        for sentence, named in said.items():
            yield Finding(Level.CHECK, origin.removesuffix("."), sentence.replace("{}", listed(named), 1))


def _edited_zones(changes: Changes) -> Iterator[tuple[str, Records, Records]]:
    for change in changes.of("ConfigMap", RELEASE):
        old, new = ({name: holder[key] for name, holder, key in zone_files(side)} for side in (change.old, change.new))
        for origin in (each for each in sorted(old.keys() & new.keys()) if old[each] != new[each]):
            if parsed := records_of([old[origin], new[origin]], origin):
                yield origin, parsed[0], parsed[1]


def _authorities(records: Records, name: str, *, wild: bool) -> set[str] | None:
    """Who may issue, or None if anyone may. The first name with CAA records, from the host upwards, decides."""
    while name:
        found = (readable(kind, data)[1] for kind in ("CAA", "TYPE257") for _, data in records.get((name, kind), ()))
        values = defaultdict(set)
        for _, tag, value in ([*text.split(maxsplit=2), "", ""][:3] for text in found):
            values[tag.lower()].add(value.strip('"').partition(";")[0].strip().lower())
        if values:
            return values.get("issuewild" if wild and "issuewild" in values else "issue")
        name = name.partition(".")[2]
    return None


def _caa(old: set[str] | None, new: set[str] | None, server: str | None) -> str | None:
    """Returns a sentence, with {} for the hosts."""
    if old == new:
        return None
    if new is None:
        return "no CAA record limits any more which authority may issue for {}"
    from constructs_lib.acme.authority import caa_name_of  # only here, as it loads the parser of zones

    try:
        authority = caa_name_of(server) if server else None
    except ValueError:
        authority = None
    if authority:
        stops = authority not in new and (old is None or authority in old)
        return f"the CAA records of {{}} no longer allow {authority}, so renewal fails" if stops else None
    if old is None or old - new - {""}:
        only = f"only {listed(sorted(new - {''}))}" if new - {""} else "no authority"
        return f"the CAA records of {{}} now allow {only}, so renewal by any other fails"
    return None
