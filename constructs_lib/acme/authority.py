"""An ACME server, and whether a host's CAA records let it issue (RFC 8659 and RFC 8657)."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

import dns.name
from dns.rdatatype import RdataType
from dns.rdtypes.ANY.CAA import CAA

from constructs_lib.dns.zones.caa import CRITICAL, TAGS
from constructs_lib.dns.zones.node import data_of
from constructs_lib.dns.zones.view import View

# The name that each authority looks for in CAA records, by the domain of its ACME servers.
_CAA_NAMES = {"letsencrypt.org": "letsencrypt.org", "zerossl.com": "sectigo.com", "pki.goog": "pki.goog"}


class Objection(NamedTuple):
    text: str
    certain: bool


def caa_name_of(server: str) -> str | None:
    return _CAA_NAMES.get(".".join(str(urlsplit(server).hostname).split(".")[-2:]))


def caa_objection(view: View, host: str, authority: str | None, method: str | None) -> Objection | None:
    """`method` is "dns-01" or "http-01", if known. The first name with CAA records, from the host upwards, decides."""
    name, certain = dns.name.from_text(host.removeprefix("*.")), True
    while view.find(name) is not None:
        node = view.follow(name)
        certain = certain and node is not None  # another server's CAA records may come first
        records = {data: place for data, place in data_of(node or {}, RdataType.CAA).items() if isinstance(data, CAA)}
        if records:
            objection = _judged(records, host, authority, method)
            return objection and Objection(
                f"the CAA records of {name} ({next(iter(records.values()))}) {objection.text}",
                certain and objection.certain,
            )
        if name == dns.name.root:
            break
        name = name.parent()
    return None


def _judged(records: Iterable[CAA], host: str, authority: str | None, method: str | None) -> Objection | None:
    values: dict[str, list[str]] = {}
    for record in records:
        tag = record.tag.decode().lower()
        if record.flags & CRITICAL and tag not in TAGS:
            return Objection(f"have the critical tag {tag}, so no authority may issue for {host}; remove that", True)
        values.setdefault(tag, []).append(record.value.decode(errors="replace"))
    tag = "issuewild" if host.startswith("*") and "issuewild" in values else "issue"
    if tag not in values:
        return None
    allowed = [[part.strip().lower() for part in value.split(";")] for value in values[tag]]
    names = ", ".join(sorted({name for name, *_ in allowed if name}))
    if authority is None and names:
        return Objection(
            f"let only {names} issue for {host}; give the AcmeIssuer caa_name= to have that checked", False
        )
    ours = [parameters for name, *parameters in allowed if name == authority]
    if not ours:
        who = f"only {names}" if names else "no authority"
        return Objection(f'let {who} issue for {host}; add the record `CAA 0 {tag} "{authority or "NAME"}"`', True)
    if method and not any(_permits(parameters, method) for parameters in ours):
        return Objection(f"do not let {authority} use {method} for {host}; add that to validationmethods", True)
    return None


def _permits(parameters: Iterable[str], method: str) -> bool:
    pairs = (parameter.replace(" ", "").partition("=") for parameter in parameters)
    return all(method in listed.split(",") for key, _, listed in pairs if key == "validationmethods")
