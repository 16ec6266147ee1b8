"""Says what happens to the hosts of a zone whose records follow a load balancer's status."""

from collections.abc import Iterator, Mapping

from gatehouse.review.model import AT_APPLY
from gatehouse.review.readers.zone_text import Records

ADDRESS_TYPES = ("A", "AAAA", "CNAME")


def lines(
    origin: str, records: tuple[Records, Records], sources: tuple[Mapping[str, str], Mapping[str, str]]
) -> Iterator[tuple[str, str]]:
    """Yields each such host that changes, with its line. `sources` has what each host follows, before and after."""
    for host in sorted({*sources[0], *sources[1]}):
        name = "@" if host == origin else host.removesuffix(f".{origin}")
        was, becomes = (f"the load balancer of {side[host]}" if host in side else "" for side in sources)
        (old, old_ttl), (new, new_ttl) = (_answers(host, side) for side in records)
        cached = f" (cached for up to {old_ttl} s)"
        now = f", now {new}" * (new != AT_APPLY)
        if not old:
            yield host, f"adds {name}, which follows {becomes}{now}"
        elif not new:
            yield host, f"removes {name}, which followed {was}{cached}"
        elif not becomes:
            yield host, f"{name} no longer follows {was}, and is {new}{cached * (old != new)}"
        elif was != becomes:
            yield host, f"{name} follows {becomes}{now}, in place of {was or old}{cached * (old != new)}"
        elif old != new:
            ttl = f", TTL {old_ttl} -> {new_ttl}" * (old_ttl != new_ttl)
            yield host, f"{name} follows {becomes}: {old} -> {new}{ttl}{cached}"
        elif old_ttl != new_ttl:
            yield host, f"{name} TTL {old_ttl} -> {new_ttl}"


def _answers(host: str, records: Records) -> tuple[str, int]:
    found = [(kind, data, ttl) for kind in ADDRESS_TYPES for ttl, data in sorted(records.get((host, kind), ()))]
    text = ", ".join(data if data == AT_APPLY else f"{kind} {data}" for kind, data, _ in found)
    return text, max((ttl for _, _, ttl in found), default=0)
