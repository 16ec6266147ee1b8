"""Recognises, in any field of any resource, a wider network, a wildcard permission and another major version."""

import json
import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

from gatehouse.review.fields import Difference

MAX_COMPARED_NETWORKS = 200  # comparing them takes quadratic time, so past this any new one counts as wider
FIRST_YEAR = 1000  # a version that starts with a larger number is a date or a build's number

_OPENED = ", which opens it to every address"
_TO_EVERYONE = ", which widens a network to every address"
_WIDER = ", which widens a network"
_WILDCARD_WORDS = ", which is a wildcard permission"
_NEWER = ", a new major version"
_OLDER = ", an older major version"
REASONS = (_OPENED, _TO_EVERYONE, _WIDER, _WILDCARD_WORDS, _NEWER, _OLDER)

_ADDRESS = re.compile(
    r"(?<![\w.:/])(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7})(?:/\d{1,3})?"
)
_SOURCE = re.compile(r"(?i)source_?(address|range|ip)\w*$")
_PUBLIC = re.compile(r"(?i)(publicly_?accessible|public_network_access_enabled)$")
_GRANTING = r"verbs|resources|apiGroups|nonResourceURLs|actions?|resource|principals?|aws|identifiers|permissions"
_WILDCARD = re.compile(
    rf"""(?i)\b(?:{_GRANTING})["']?\s{{0,9}}[:=][\s\[]{{0,99}}"""
    r"""(?>(?:- )?["']?[-\w:./]{0,99}["']?[,\n]\s{0,99}){0,50}+"""
    r"""(?:- )?["'](?:[-\w]{1,40}:)?\*["']"""
    r"|\b(?:cluster-admin|system:masters|AdministratorAccess|roles/(?:owner|editor)|all(?:Authenticated)?Users)\b"
)
_VERSION = re.compile(r"[~^>= ]{0,4}v?(\d{1,9})(\.[\dx]|(?=$|[-_@]))")
# A tag that is one number is often a build's. It is a version for these programs, and before a variant's name.
_NUMBERED = re.compile(
    r"(?i)postgres|postgis|mysql|mariadb|mongo|redis|valkey|elasticsearch|opensearch|cassandra|rabbitmq|influxdb"
    r"|couchdb|neo4j|nextcloud|traefik|\d-(?:alpine|slim|apache|fpm|bookworm|trixie)"
)


def reason(field: Difference) -> str:
    """Returns why a change is to check wherever it is, as the end of a sentence, or "" if it is not."""
    if field.new is None:
        return ""
    return _network(field) or _permission(field) or _version(field)


def major_step(old: object, new: object, *, bare: bool = True) -> str:
    """Compares two versions, and returns the end of a sentence. With `bare`, one number alone is a version too."""
    was, becomes = (_VERSION.match(str(side)) for side in (old, new))
    if not was or not becomes or not (bare or was[2] or becomes[2]):
        return ""
    before, after = int(was[1]), int(becomes[1])
    if before == after or min(before, after) >= FIRST_YEAR:
        return ""
    return _NEWER if after > before else _OLDER


def image_step(old: object, new: object) -> str:
    """The same for two images of one program."""
    was, becomes = (str(side).rpartition("/")[2].partition(":") for side in (old, new))
    tags = [re.sub(r"^pg(?=\d)", "", side[2]) for side in (was, becomes)]
    is_numbered = bool(_NUMBERED.search(str(new))) or tags[1] != becomes[2]
    if was[0] != becomes[0] and not (is_numbered and _NUMBERED.search(str(old))):
        return ""
    if is_numbered and _VERSION.match(tags[0]) and tags[1] in ("", "latest"):
        return ", which may be a new major version"
    return major_step(*tags, bare=is_numbered)


def _version(field: Difference) -> str:
    name = re.sub(r"\]\.value$", "", field.path)
    if re.search(r"(?i)image$", name):
        return image_step(field.old, field.new)
    if re.search(r"(?i)(?<!api)(?<!resource)version$", name):
        return major_step(field.old, field.new, bare=name == field.path or bool(_NUMBERED.search(name)))
    if re.search(r"(?:\b|_)tag$|Tag$", name):
        return major_step(field.old, field.new, bare=bool(_NUMBERED.search(f"{name} {field.new}")))
    return ""


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _networks(value: Any) -> dict[IPv4Network | IPv6Network, bool]:
    """Maps each address or range in a value to whether it is written as a range."""
    found: dict[IPv4Network | IPv6Network, bool] = {}
    for text in {*_ADDRESS.findall(_text(value))}:
        try:
            network = ip_network(text, strict=False)
        except ValueError:
            continue
        found[network] = found.get(network, False) or "/" in text
    return found


def _covers(outer: IPv4Network | IPv6Network, inner: IPv4Network | IPv6Network) -> bool:
    return outer.prefixlen <= inner.prefixlen and inner.network_address in outer


def _network(field: Difference) -> str:
    anyone = _SOURCE.search(field.path) and field.new in ("*", "Internet")
    if anyone or (_PUBLIC.search(field.path) and field.new is True):
        return _OPENED
    new = _networks(field.new)
    old = _networks(field.old) if new else {}
    if not any((*old.values(), *new.values())):
        return ""  # a single address is usually a server's, and not a list of who may come in
    gained = [each for each in new if each not in old]
    if len(old) <= MAX_COMPARED_NETWORKS:
        gained = [each for each in gained if not any(_covers(had, each) for had in old)]
    if any(each.prefixlen == 0 for each in gained):
        return _TO_EVERYONE
    return _WIDER if gained and old else ""


def _permission(field: Difference) -> str:
    name = re.sub(r"(\[\d+\])+$", "", field.path).rpartition(".")[2]
    old, new = (len(_WILDCARD.findall(f"{name}: {_quoted(side)}")) for side in (field.old, field.new))
    return _WILDCARD_WORDS if new > old else ""


def _quoted(value: Any) -> str:
    """Like JSON, but a policy or a manifest in a string stays readable."""
    return ", ".join(f'"{each}"' for each in (value if isinstance(value, list) else [value]))
