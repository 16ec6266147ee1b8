"""Reports what no reader explained: objects that are created or removed, and changed fields.

Such a change is routine only if `known` lists it, and `widening` finds nothing in its value.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import Any

from constructs_lib.checks.arguments import short_hash
from constructs_lib.contract import COMPANION, INSTANCE_LABEL, PLUMBING, SERVERS, STREAM_NAME, VERSION_KEY, Helper, Role
from gatehouse.review import known, labels, widening
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, from_yaml, mapping
from gatehouse.review.fields import Difference, differences
from gatehouse.review.model import ACTION, AT_APPLY, Body, Finding, Level
from gatehouse.review.objects import OWN_RELEASE, RELEASE
from gatehouse.review.readers.charts import CHART_RESTARTS
from gatehouse.review.readers.helpers import helper_of

MAX_INLINE_FIELDS = 2
NOT_UNDERSTOOD = ", which the review does not understand"

# _OPENS matches the fields that give more access when set, and _GUARDS those that can when changed or removed.
_OPENS = re.compile(
    r"\b(privileged|host(Network|PID|IPC|Path|Port)|capabilities\.add|allowPrivilegeEscalation|externalIPs)\b"
    r"|\b(ingress\.(enabled|hosts?|hostname)|hostnames|allow-?[sS]nippet-?[aA]nnotations)\b"
    r"|\bapi\.(insecure|dashboard|debug)$|\bdashboard\.enabled$|\[TRAEFIK_API"
)
_GUARDS = re.compile(
    r"\b(runAsNonRoot|serviceAccountName|loadBalancerSourceRanges|oidc\.(allowed_\w+|issuer)|server_url|prefixes|tls"
    r"|service\.type|capabilities\.drop|pod-security|config_context|accessModes|nodePorts?|unread values"
    r"|serviceType|service\.(enabled|enableHttps?)|subPath|whenDeleted|whenScaled|persistentVolumeReclaimPolicy"
    r"|load-balancer-(scheme|internal|type)|trustedIPs|use-forwarded-headers|use-proxy-protocol|proxy-real-ip-cidr"
    r"|(forwardedHeaders|proxyProtocol)\.insecure)\b"
)
_MAY_GO_QUIETLY = ("ConfigMap", "PodDisruptionBudget", "ServiceAccount", "output", "variable", "data")


_BOOKKEEPING = tuple(
    f"terraform_data.{name}" for name in (f"{Role.ADDRESS}_", f"{Role.COMPONENT}_", f"{Role.SERIAL}-", PLUMBING)
)


def _is_plumbing(change: Change) -> bool:
    readable = not at(change.before, "unread values") and not at(change.after, "unread values")
    helper = helper_of(change) not in (None, Helper.PROBE)
    return helper or change.name.startswith(_BOOKKEEPING) or (change.kind == OWN_RELEASE and readable)


def read(changes: Changes, *, wary: bool = True) -> Iterator[Finding]:
    """Without `wary`, it only lists the differences, and does not say which ones it does not understand."""
    busy = {change.address for change in changes.all if not _is_plumbing(change)}
    selected = cache(lambda: labels.selecting([*changes.everywhere_before, *changes.everywhere]))
    streams = {change.subject for change in changes.of("Service")}
    parts: dict[tuple[Level, str, str], list[str]] = defaultdict(list)
    for change in changes.all:
        comes_or_goes = not change.edited or change.replaced
        old, new = change.unexplained()
        if change.kind == "ConfigMap":
            _open_files(change, old, new, without_streams=change.subject in streams)
        found = list(_fields(change, old, new))
        # Plumbing is reported only when no other change explains it, or when it gains privileges.
        in_own_release = change.kind == "Pod" and not change.address.startswith(f"helm_release.{Role.DRAIN}_")
        follows = comes_or_goes or change.kind in ("Pod", "terraform_data")
        explained = change.address in busy if in_own_release else (busy or changes.explained_elsewhere) and follows
        if _is_plumbing(change) and explained and not any(map(_opens, found)):
            continue
        if comes_or_goes and not change.reported:
            level, verb = _fate(change)
            unknown = wary and change.created and not known.knows_kind(change)
            level, ending = (Level.CHECK, NOT_UNDERSTOOD) if unknown else (level, "")
            if change.address == change.name:  # it is not a Kubernetes object
                yield Finding(level, "", f"{verb} {change.name}{ending}", _lines(found) if change.created else ())
            elif unknown or (change.created and found and not _is_usual(change)):
                yield change.say(level, f"adds {change.kind}{ending}", _lines(found))
            else:
                parts[level, change.subject, verb].append(change.kind)
        if change.created:
            found = [field for field in found if _opens(field) or widening.reason(field)]
            found *= change.kind != "CustomResourceDefinition"
        if found and not change.removed:
            picked = [field for field in found if wary and labels.is_selected(change.kind, field, selected())]
            if picked:
                yield change.say(Level.CHECK, f"{change.kind} {'; '.join(_lines(picked))}{labels.SELECTS}")
            yield from _edits(change, [field for field in found if field not in picked], wary=wary)
    for (level, subject, verb), kinds in parts.items():
        yield Finding(level, subject, f"{verb} {', '.join(kinds)}", follows=True)


def _fate(change: Change) -> tuple[Level, str]:
    if change.created:
        return Level.ROUTINE, "runs" if change.kind == ACTION else "adds"
    if not change.destroyed:
        return Level.ROUTINE, "leaves in the cluster"
    # Every stack counts the app's servers, so this changes with another stack's code.
    counts_servers = change.name.startswith(f"terraform_data.{SERVERS}[")
    level = Level.ROUTINE if change.kind in _MAY_GO_QUIETLY or counts_servers else Level.CHECK
    return level, "deletes and makes again" if change.replaced else "deletes"


def _is_usual(change: Change) -> bool:
    """True for a usual part of a component, which other findings already describe."""
    return change.kind in ("Secret", "Service", "ServiceAccount") or INSTANCE_LABEL in mapping(
        at(change.after, "metadata", "labels")
    )


def _open_files(change: Change, old: Body, new: Body, *, without_streams: bool) -> None:
    """Parses the JSON and YAML files in a ConfigMap's `old` and `new`, so that they are compared field by field."""
    sides = [mapping(side) for side in (old.get("data"), new.get("data"))]
    for key in {*sides[0], *sides[1]}:
        texts = [side.get(key) for side in sides]
        if (VERSION_KEY.fullmatch(key) and not any(texts)) or (key == COMPANION and not all(texts)):
            for side in sides:
                side.pop(key, None)
        elif any(isinstance(text, dict) for text in texts):  # `plumbing` has parsed it
            for side in (side for side in sides if without_streams and key in side):
                side[key] = _without_streams(side[key])
        elif texts[0] != texts[1] and change.edited and key.endswith((".json", ".yaml", ".yml")) and all(texts):
            parsed = [from_yaml(str(text)) for text in texts]
            if parsed[0] != parsed[1] and all(each and len(each) == 1 and isinstance(each[0], dict) for each in parsed):
                for side, (document,) in zip(sides, filter(None, parsed), strict=True):
                    side[key] = document
    for side in (mapping(old.get("binaryData")), mapping(new.get("binaryData"))):
        side.update({key: f"bytes with the checksum {short_hash(ascii(text))[:6]}" for key, text in side.items()})


def _without_streams(document: Any, depth: int = 0) -> Any:
    """Removes Traefik's entries for exposed ports, which the findings about its Service already report."""
    if not isinstance(document, dict) or depth > 2:
        return document
    kept = {
        key: _without_streams(value, depth + 1) for key, value in document.items() if not STREAM_NAME.fullmatch(key)
    }
    return {key: value for key, value in kept.items() if value != {} or document[key] == {}}


def _fields(change: Change, old: Body, new: Body) -> Iterator[Difference]:
    for found in differences(old, new):
        # In a new resource every computed attribute is unknown, and listing them would bury the real settings.
        if found.new == AT_APPLY and (change.created or change.replaced) and change.kind not in (RELEASE, "output"):
            continue
        if change.kind == "terraform_data" and found.path.partition(".")[0] == "output":  # a copy of its input
            continue
        if not found.old and not found.new and found.path in ("metadata", "metadata.annotations", "metadata.labels"):
            continue
        if not change.edited and (found.path == "apiVersion" or found.new in (None, {}, [], "")):
            continue
        short = re.sub(r"^(spec\.(jobTemplate\.spec\.)?template\.spec\.|spec\.|values\.|data\.)", "", found.path)
        yield Difference(short, found.old, found.new)


def _opens(field: Difference) -> bool:
    if re.search(r"\b(runAsUser|replicaCount)$", field.path):  # as root, or with no pod
        return str(field.new) == "0"
    return bool(_OPENS.search(field.path) and field.new and field.new != ["NET_BIND_SERVICE"])


def _lines(found: list[Difference]) -> tuple[str, ...]:
    return tuple(line for field in found for line in field.lines())


def _verdict(change: Change, field: Difference, *, wary: bool) -> tuple[Level, str]:
    """Returns a field's level, and the reason for it as the end of a sentence, unless the field speaks for itself."""
    if change.kind != "CustomResourceDefinition":
        if wary and (reason := widening.reason(field)):
            return Level.CHECK, reason
        is_new_guard = field.old is None and re.search(r"\btls\b|pod-security", field.path)
        if _opens(field) or (_GUARDS.search(field.path) and not is_new_guard) or change.kind == "NetworkPolicy":
            return Level.CHECK, ""
    return (Level.CHECK, NOT_UNDERSTOOD) if wary and not known.is_harmless(change, field) else (Level.ROUTINE, "")


def _edits(change: Change, found: list[Difference], *, wary: bool) -> Iterator[Finding]:
    groups: dict[tuple[Level, str], list[Difference]] = defaultdict(list)
    for field in found:
        groups[_verdict(change, field, wary=wary)].append(field)
    kind = "" if change.address == change.name else f"{change.kind} "
    for level, reason in sorted(groups, key=lambda verdict: (verdict[0], verdict[1] == NOT_UNDERSTOOD)):
        lines = _lines(groups[level, reason])
        if len(lines) <= MAX_INLINE_FIELDS:
            yield change.say(level, kind + "; ".join(lines) + reason)
        elif reason in ("", NOT_UNDERSTOOD):
            yield change.say(level, f"{kind}has {len(lines):,} changes{reason}", lines)
        else:
            yield change.say(level, f"{kind}changes {_shared_path(groups[level, reason])}{reason}", lines)
    if change.kind == RELEASE and change.edited and not change.rendered:
        yield Finding(Level.ROUTINE, change.subject, CHART_RESTARTS, follows=True)


def _shared_path(fields: list[Difference]) -> str:
    steps = zip(*(field.path.split(".") for field in fields), strict=False)
    shared = takewhile(lambda names: len({*names}) == 1, steps)
    return ".".join(names[0] for names in shared) or f"{len(fields):,} fields"
