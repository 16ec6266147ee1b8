"""Reports a headscale server's extra records, split DNS and logins, its reloader, and what its restart interrupts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from constructs_lib.headscale.reloader.report import RECORDS_FILE
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, from_json, has_only, items, mapping
from gatehouse.review.edge.reloader import CONFIG, gained_reloader, is_servers
from gatehouse.review.fields import arrow
from gatehouse.review.model import Finding, Level
from gatehouse.review.readers import oidc_logins
from gatehouse.review.readers.pod_parts import short_image

GAINS_RELOADER = "its pod gains the reloader, a sidecar that applies later policies and records with no restart"
NO_LOGINS = "until it is back, no machine can log in"
NO_RELAY = f"{NO_LOGINS}, and traffic through its relay stops"


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of("ConfigMap"):
        if is_servers(change.after) and change.edited:
            yield from _records(change)
            yield from _settings(changes, change)
    for change in changes.of("StatefulSet"):
        if change.edited and (sidecar := gained_reloader(change.before, change.after)):
            yield change.say(Level.ROUTINE, f"{GAINS_RELOADER}, and needs the image {short_image(sidecar['image'])}")


def restarts(changes: Changes) -> Iterator[Finding]:
    for change in changes.of("StatefulSet"):
        old, new = (at(side, "spec", "template") for side in (change.before, change.after))
        if change.edited and is_servers(change.before) and (old != new or change.replaced):
            own = (item for item in changes.before if item.key == ("ConfigMap", change.namespace, change.name))
            relays = any(at(from_json(at(item.body, *CONFIG)), "derp", "server", "enabled") for item in own)
            yield Finding(Level.CHECK, change.subject, NO_RELAY if relays else NO_LOGINS, follows=True)


def _addresses(text: Any) -> dict[str, str] | None:
    """The addresses of each name. None if the text is not a list of records."""
    records = [] if text is None else from_json(text)
    if not isinstance(records, list) or not has_only(records, "name type value"):
        return None
    found = defaultdict(set)
    for record in records:
        found[str(at(record, "name"))].add(str(at(record, "value")))
    return {name: ", ".join(sorted(values)) for name, values in found.items()}


def _records(change: Change) -> Iterator[Finding]:
    old, new = map(_addresses, change.get("data", RECORDS_FILE))
    if old is None or new is None:
        return
    change.take("data", RECORDS_FILE)
    config = from_json(at(change.after, *CONFIG))
    needed = {_host(at(config, "server_url")), _host(at(config, "oidc", "issuer"))}
    for name in sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
        if name not in old:
            text = f"on the tailnet, {name} now resolves to {new[name]}"
        elif name not in new:
            text = f"on the tailnet, {name} loses its extra record for {old[name]}"
        else:
            text = f"on the tailnet, {name}: {arrow(old[name], new[name])}"
        if name.removesuffix(".") in needed and name in old:
            yield change.say(
                Level.CHECK, f"{text}; machines connect by that name, and offline ones keep the old address"
            )
        else:
            yield change.say(Level.ROUTINE, text)


def _settings(changes: Changes, change: Change) -> Iterator[Finding]:
    """If other settings change too, the whole file is listed field by field, beside the words on logins."""
    configs = [mapping(from_json(text)) for text in change.get(*CONFIG)]
    if not all(configs) or configs[0] == configs[1]:
        return
    was, becomes = (each.pop("server_url", None) for each in configs)
    if was != becomes:
        text = (
            f"its login address changes from {was} to {becomes}; machines keep the old one, so unless that still leads "
            f"to the server, each is cut off until someone runs "
            f"`tailscale up --login-server={becomes} --force-reauth` on it"
        )
        provider = f"; the OIDC provider must accept {becomes}/oidc/callback" * bool(at(configs[1], "oidc", "issuer"))
        yield change.say(Level.CHECK, text + provider)
    if lists := oidc_logins.take_lists(configs):
        yield from oidc_logins.findings(changes, change, configs, *lists)
    old, new = (mapping(mapping(at(each, "dns", "nameservers")).pop("split", None)) for each in configs)
    for dns in (mapping(each.get("dns")) for each in configs):
        dns.setdefault("nameservers", {})
    if configs[0] == configs[1] and (was != becomes or old != new or (lists and lists[0] != lists[1])):
        change.take(*CONFIG)
        yield from _split_dns(change, old, new)


def _split_dns(change: Change, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Finding]:
    for domain in sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
        if domain not in new:
            yield change.say(Level.ROUTINE, f"on the tailnet, {domain} no longer has a split DNS entry")
        elif resolvers := ", ".join(map(str, items(new[domain]))):
            yield change.say(Level.CHECK, f"on the tailnet, machines now ask {resolvers} for {domain}")
        else:
            yield change.say(Level.ROUTINE, f"on the tailnet, {domain} and the names under it have only extra records")


def _host(url: Any) -> str | None:
    try:
        return urlsplit(str(url)).hostname
    except ValueError:
        return None
