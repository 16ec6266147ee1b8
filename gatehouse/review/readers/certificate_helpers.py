"""Sums up the objects that only help to get a certificate: its waiting hook, and the server for DNS-01 challenges."""

from collections.abc import Iterator
from typing import Any

from constructs_lib.contract import INSTANCE_LABEL
from gatehouse.review.change import Change, Changes
from gatehouse.review.clauses import Clause, check, findings, routine
from gatehouse.review.documents import at, items
from gatehouse.review.edge.certificates import listed
from gatehouse.review.edge.challenges import SUMMARY, is_challenge_servers
from gatehouse.review.edge.waiter import awaited_certificate, binds_own_account, is_certificate_waiters
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import Item

WAIT_CHANGES = "the hook that waits until a certificate is issued changes"
WAIT_BEGINS = "a deploy now waits until it is issued"
WAIT_ENDS = "a deploy no longer waits until it is issued, so it can pass when its hosts have no certificate"

_LISTS_CHALLENGES = [{"apiGroups": ["acme.cert-manager.io"], "resources": ["challenges"], "verbs": ["list"]}]


def take(changes: Changes) -> list[Finding]:
    """Removes those objects from `changes`, so that no reader reports them one by one."""
    size, found = len(changes.all), [*_take_waiters(changes), *_take_servers(changes)]
    changes.explained_elsewhere |= len(changes.all) < size
    return found


def _sides(change: Change) -> list[Item]:
    bodies = (body for body in (change.before, change.after) if isinstance(body, dict))
    return [Item(change.kind, change.namespace, change.name, body, change.address) for body in bodies]


def _take_waiters(changes: Changes) -> Iterator[Finding]:
    taken = [change for change in changes.all if all(map(is_certificate_waiters, _sides(change)))]
    if not taken:
        return
    changes.all = [change for change in changes.all if change not in taken]
    objects = changes.everywhere_before, changes.everywhere
    had, has = ({awaited_certificate(item) for item in side} for side in objects)
    old, new = ({(i.namespace, i.name): i.body for i in side if i.kind == "Certificate"} for side in objects)
    pods = {change.address: key for change in taken for side in _sides(change) if (key := awaited_certificate(side))}
    for key in sorted(set(pods.values())):
        subject = f"Certificate {'/'.join(key)}"
        if key not in has and key in new:
            yield Finding(Level.CHECK, subject, WAIT_ENDS)
        elif key not in had and key in old:
            yield Finding(Level.ROUTINE, subject, WAIT_BEGINS)
        elif old.get(key) == new.get(key):
            yield Finding(Level.ROUTINE, "", WAIT_CHANGES)
    if any(change.address not in pods for change in taken):
        yield Finding(Level.ROUTINE, "", WAIT_CHANGES)


def _take_servers(changes: Changes) -> Iterator[Finding]:
    for pod in (each for each in changes.of("StatefulSet") if is_challenge_servers(each.after or each.before)):
        clauses: list[Clause] = []
        for change in (each for each in list(changes.all) if each.address == pod.address and each is not pod):
            in_step = (change.created, change.removed, change.replaced) == (pod.created, pod.removed, False)
            if in_step and all(_is_part(side, pod.name) for side in _sides(change)):
                if change.kind == "ConfigMap" and change.name != pod.name and change.edited:
                    clauses.append(routine("gets another version of Gatehouse's program"))
                if change.kind == "ConfigMap" or not change.edited:
                    changes.all.remove(change)
        yield from findings(pod.subject, clauses)
    old, new = _summaries(changes.before), _summaries(changes.after)
    for subject in sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
        yield from findings(subject, _compared(old.get(subject), new.get(subject)))
    changes.all = [each for each in changes.all if not (each.kind == "ConfigMap" and _is_summed_up(each))]


def _is_summed_up(change: Change) -> bool:
    sides = _sides(change)
    rest = [{**side.body, "data": None} for side in sides]
    return all(map(_summary, sides)) and rest[0] == rest[-1]


def _summary(item: Item) -> Any:
    summary = at(item.body, "data", SUMMARY)
    return item.kind == "ConfigMap" and is_challenge_servers(item.body) and isinstance(summary, dict) and summary


def _summaries(objects: list[Item]) -> dict[str, Any]:
    return {f"{item.namespace}/{item.name}": summary for item in objects if (summary := _summary(item))}


def _is_part(item: Item, server: str) -> bool:
    """Anyone can write a label, so the content must agree with it."""
    body = item.body
    if not is_challenge_servers(body) or at(body, "metadata", "labels", INSTANCE_LABEL) != server:
        return False
    own_key = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": [server], "verbs": ["patch"]}
    match item.kind:
        case "ServiceAccount" | "Secret":
            return item.name == server and body.keys() == {"apiVersion", "metadata"}
        case "ConfigMap":
            return item.name == f"{server}-program"
        case "Role" | "ClusterRole":
            rules = [own_key] if item.kind == "Role" else _LISTS_CHALLENGES
            return body.get("rules") == rules and "aggregationRule" not in body
        case "RoleBinding":
            return binds_own_account(item)
        case "ClusterRoleBinding":
            accounts = [(at(each, "kind"), at(each, "name")) for each in items(body.get("subjects"))]
            own_role = at(body, "roleRef", "name") == item.name and item.name.endswith(f":{server}")
            return own_role and accounts == [("ServiceAccount", server)]
    return False


def _compared(old: Any, new: Any) -> Iterator[Clause]:
    def only(side: Any, other: Any, key: str) -> list[str]:
        known = set(map(str, items(at(other, key))))
        return [str(each) for each in items(at(side, key)) if str(each) not in known]

    if gained := only(new, old, "hosts"):
        yield routine(f"takes the DNS-01 challenges of {listed(gained)}, with the records that lead to it")
    elif old is None:
        yield routine("is a server for DNS-01 challenges")
    if lost := only(old, new, "hosts"):
        yield routine(f"no longer takes the DNS-01 challenges of {listed(lost)}")
    if unreached := only(new, old, "unreached"):
        yield check(f"no _acme-challenge record leads to it for {listed(unreached)}, so no certificate is issued")
    if mended := [host for host in only(old, new, "unreached") if host not in lost]:
        yield routine(f"an _acme-challenge record leads to it again for {listed(mended)}")
    if outsiders := only(new, old, "outsiders"):
        yield check(f"authorities ask {listed(outsiders)} for its challenges; whoever runs that can get certificates")
    if insiders := only(old, new, "outsiders"):
        yield routine(f"authorities no longer ask {listed(insiders)} for its challenges")
