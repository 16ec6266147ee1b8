"""Finds what moves from one stack to another, so that the readers see it as one thing that stays."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from constructs_lib.contract import (
    ARRIVED,
    GATEWAY_WAIT,
    HELPER_LABEL,
    OWNER_NAME,
    RECORD_ADDRESS,
    ROUTE_LABELS,
    ROUTES_ADDRESS,
    SECRET_TYPE,
    Helper,
    Owner,
    Role,
)
from gatehouse.review.change import Change, Changes, objects_of
from gatehouse.review.clusters import cluster_names, placement
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.review.edge.challenges import without_challenges
from gatehouse.review.edge.derived import is_canary, is_route_part
from gatehouse.review.edge.gateway import Gateways
from gatehouse.review.edge.gateway_fields import BACKEND_TLS, KINDS
from gatehouse.review.edge.route import Key, Route, routes_in
from gatehouse.review.edge.waiter import is_waiters
from gatehouse.review.model import AT_APPLY, Body, Finding, Level, Resource, Stack
from gatehouse.review.objects import Item
from gatehouse.review.readers import cert_manager, certificate_helpers

RECORDED = "Gatehouse records in the cluster which stack owns each component"
COPY_REMOVED = "the copy of the route that this stack kept during a move is removed"
WAIT_CHANGES = "the hook that waits until a Gateway accepts its routes changes"
WAIT_BEGINS = "a deploy now waits until the Gateway accepts its routes"
WAIT_ENDS = "a deploy no longer waits until the Gateway accepts its routes, so it can pass when they are not served"

_TO_HTTPS = "-http"  # follows the name of a Gateway's route, in that of the route which redirects to it
_DELEGATIONS = (f"terraform_data.{Role.DELEGATION}_", f"output.{Role.DELEGATION}_")
_NOUNS = {"volume": "volume ", "secret": "Secret ", "config": "ConfigMap ", "crd": "CRD "}
_NOUNS |= {Role.CERTIFICATE: "Certificate ", Role.ISSUER: "issuer ", Role.ISSUED: "the wait for the Certificate "}


@dataclass
class _Side:
    """One stack, without its owner records."""

    id: str
    resources: dict[str, Resource]
    siblings: set[str] = field(default_factory=set)
    """The ids of the other stacks in its cluster."""
    listed: set[str] = field(default_factory=set)
    """The same with its own id, if it has an owner record."""
    previous: dict[str, str] = field(default_factory=dict)
    """The former owner of each address that the plan imports by its owner record."""
    recorded: set[str] = field(default_factory=set)
    """The addresses of the components that arrive with a record, also those that it does not list."""
    new_records: bool = False
    comings_and_goings: bool = False
    """True if a component has come or gone since the stack's last deploy."""
    findings: list[Finding] = field(default_factory=list)
    before: list[Item] = field(default_factory=list)
    after: list[Item] = field(default_factory=list)
    """Without the copies that it keeps of another stack's routes."""
    had_copies: set[tuple[str, str, str]] = field(default_factory=set)
    keeps_copies: set[tuple[str, str, str]] = field(default_factory=set)


def changes_of(stacks: Sequence[Stack], source: str) -> list[tuple[list[Resource], Changes, list[Finding]]]:
    """Returns for each stack its resources, its changes, and the findings about what moves in or out."""
    sides = [_side(stack) for stack in stacks]
    for side in sides:
        others = [other for other in sides if other.id in side.siblings]
        _take_in(side, others, source)
        _take_delegations(side, others)
    for side in sides:
        routes = [each for each in side.resources.values() if each.address.startswith(ROUTES_ADDRESS)]
        side.had_copies = _copies(each.before for each in routes)
        side.keeps_copies = _copies(each.after for each in routes)
        side.before, after = map(without_challenges, objects_of(side.resources.values()))
        side.after = [item for item in after if item.key not in side.keeps_copies]
    for side in sides:
        _hand_on_routes(side, [other for other in sides if side.id in other.siblings])
    result = []
    for side in sides:
        resources = list(side.resources.values())
        changes = Changes(side.before, side.after, (each.address for each in resources if each.replaced))
        changes.explained_elsewhere = bool(side.findings) or side.new_records or side.comings_and_goings
        changes.all = _without_route_parts(changes, bool(side.findings))
        recorded = [Finding(Level.ROUTINE, "", RECORDED)] * side.new_records
        recorded += _take_waiters(changes)
        result.append((resources, changes, [*side.findings, *recorded]))
    made = [(side, changes) for side, (_, changes, _) in zip(sides, result, strict=True)]
    for side, changes in made:
        changes.siblings = [its for other, its in made if other.id in side.siblings or side.id in other.siblings]
    placed = (
        placement(stack.name, side.id, side.listed, stack.resources) for stack, side in zip(stacks, sides, strict=True)
    )
    _share_clusters([changes for _, changes in made], cluster_names(list(placed)))
    for _, changes, found in result:
        found += [*certificate_helpers.take(changes), *cert_manager.take(changes)]
    return result


def _share_clusters(changes: Sequence[Changes], clusters: Sequence[str]) -> None:
    """Shows each stack the objects of the others in its cluster."""
    objects: dict[str, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for each, cluster in zip(changes, clusters, strict=True):
        each.cluster = cluster
        each.everywhere_before, each.everywhere = objects[cluster]
        each.everywhere_before += each.before
        each.everywhere += each.after


def _record(body: Body | None) -> Body | None:
    """Returns the fields of an owner record, or None if this Secret is more than that.

    There are no fields if it does not exist, or if it lists a ConfigMap whose name is not known yet.
    """
    if body is None:
        return {}
    metadata = next(iter(items(at(body, "metadata"))), at(body, "metadata"))
    content = (value for key, value in body.items() if "data" in key.split("_") and value != AT_APPLY)
    named = str(at(metadata, "name")).startswith(OWNER_NAME) and at(metadata, "labels", HELPER_LABEL) == Helper.OWNER
    return mapping(at(metadata, "annotations")) if named and not any(content) else None


def _side(stack: Stack) -> _Side:
    side = _Side(stack.name, {each.address: each for each in stack.resources})
    for resource in (each for each in stack.resources if each.address.startswith(f"terraform_data.{ARRIVED}[")):
        del side.resources[resource.address]
        side.comings_and_goings |= resource.before != resource.after
    for resource in (each for each in stack.resources if each.address.startswith(RECORD_ADDRESS)):
        old, new = _record(resource.before), _record(resource.after)
        if old is None or new is None:
            continue
        del side.resources[resource.address]
        side.id = str((new or ({} if resource.imported else old)).get(Owner.STACK, side.id))
        if resource.after is not None:
            side.listed |= set(str((new or old).get(Owner.STACKS, "")).split())
        if resource.imported:
            side.recorded |= mapping(from_json(new.get(Owner.RESOURCES))).keys()
            side.previous |= dict.fromkeys(mapping(from_json(old.get(Owner.RESOURCES))), str(old.get(Owner.STACK)))
        elif new and old.get(Owner.STACKS) != new.get(Owner.STACKS):
            # The record of a new component is part of that component.
            owned = (side.resources.get(address) for address in mapping(from_json(new.get(Owner.RESOURCES))))
            side.new_records |= bool(old) or any(each and each.before and not each.imported for each in owned)
    side.siblings = side.listed - {side.id}
    return side


def _take_in(side: _Side, others: list[_Side], source: str) -> None:
    """Gives each resource that arrives in a stack the past that it had in another."""
    arrivals: dict[tuple[str, str], set[str]] = defaultdict(set)  # by component and stack: the types not imported
    for address, resource in list(side.resources.items()):
        giver = next((each for each in others if (had := each.resources.get(address)) and had.forgotten), None)
        if resource.after is None or not (giver or address in side.previous):
            continue
        component, before = _component(address), resource.before
        if giver:
            had = giver.resources.pop(address)
            before = had.before
            giver.findings.append(Finding(Level.ROUTINE, "", f"{component} moves to the stack {side.id}"))
        elif resource.type == "helm_release" or before is None:  # an import knows the values, but not the settings
            before = {**resource.after, **({"values": before.get("values")} if before else {})}
        if resource.before is not None and not resource.imported:
            continue  # this stack has taken it over already
        if resource.before is None and address in side.recorded - side.previous.keys():
            continue  # it was deleted by hand, and is made again
        created = resource.before is None and not resource.after.get("upgrade_install")
        missed = created and (source != "code" or resource.type == SECRET_TYPE)
        arrivals[component, giver.id if giver else side.previous[address]] |= {resource.type} if missed else set()
        if resource.type == "helm_release":
            # An import reads Helm's description of the last deploy, which is no setting.
            after = {**resource.after, "description": at(before, "description")}
            before = {**(before or {}), "description": after["description"]}
        else:
            after = _kept(resource.after, before)
        side.resources[address] = replace(resource, before=before, after=after, imported=False)
    side.findings += (_arrival(*key, side.id, missed) for key, missed in arrivals.items())


def _take_delegations(side: _Side, others: list[_Side]) -> None:
    """A CoreDns's list of what its parent zones need exists only in the state, so it is made again in a new stack."""
    for address, resource in list(side.resources.items()):
        if resource.after is None or not address.startswith(_DELEGATIONS):
            continue
        for other in (each for each in others if address in each.resources and each.resources[address].after is None):
            before = other.resources.pop(address).before
            if resource.before is None:
                side.resources[address] = replace(resource, before=before, after=_kept(resource.after, before))


def _arrival(component: str, previous: str, id: str, not_imported: set[str]) -> Finding:
    comes = f"{component} " + ("is taken back" if previous == id else f"moves here from the stack {previous}")
    if not_imported - {SECRET_TYPE}:
        fix = "deploy once without the move, or run `gatehouse repair`"
        return Finding(Level.BLOCKED, "", f"{comes}, but has no owner record yet; {fix}")
    if not_imported:
        fix = "a plain `cdktf deploy` cannot take over a Secret, so use `gatehouse deploy`, or `gatehouse repair` first"
        return Finding(Level.CHECK, "", f"{comes}, and is not made again; {fix}")
    return Finding(Level.ROUTINE, "", f"{comes}, and is not made again")


def _component(address: str) -> str:
    """Names the component of one of our resources. Its address has a role, a namespace and a name."""
    role, namespace, name = [*address.partition(".")[2].split("_", 2), "", ""][:3]
    return f"{_NOUNS.get(role.partition('-')[0], '')}{namespace}/{name.replace('_', '.')}"


def _kept(after: Any, before: Any) -> Any:
    """Fills in what the server computes, as an object that exists keeps that."""
    if isinstance(after, dict):
        return {key: _kept(value, mapping(before).get(key)) for key, value in after.items()}
    if isinstance(after, list) and len(after) == len(items(before)):
        return [_kept(*pair) for pair in zip(after, items(before), strict=True)]
    return before if after == AT_APPLY else after


def _hand_on_routes(side: _Side, takers: list[_Side]) -> None:
    """Moves the past of each route that another stack now has to that stack."""
    if not takers:
        return
    stays = {_route(item) for item in side.after}
    taken = {_route(item): (taker, item) for taker in takers for item in taker.after}
    redirects = {(each.namespace, each.name): each for each in side.before if _is_to_https(each)}
    for item in list(side.before):
        if (route := _route(item)) is None or route in stays or route not in taken:
            continue
        taker, new = taken[route]
        side.before.remove(item)
        if redirect := redirects.get((item.namespace, item.name + _TO_HTTPS)):
            side.before.remove(redirect)
        subject = route[2]
        if route not in map(_route, taker.before):
            taker.before.append(replace(item, name=new.name, address=new.address))
            if redirect:
                taker.before.append(replace(redirect, name=new.name + _TO_HTTPS, address=new.address))
            taker.findings.append(Finding(Level.ROUTINE, subject, f"the route moves here from the stack {side.id}"))
        if item.key not in side.had_copies:
            level, text = Level.ROUTINE, f"the route moves to the stack {taker.id}"
            if _first_target(item) != _first_target(new):  # a copy is kept only while a Service itself moves
                level, text = Level.CHECK, f"{text}, and is not served from this deploy until that one"
            side.findings.append(Finding(level, subject, text))
        elif item.key not in side.keeps_copies:
            side.findings.append(Finding(Level.ROUTINE, subject, COPY_REMOVED))


def copies_in(release: Body | None) -> Body:
    """Returns the objects that a routes release keeps for another stack. They are in a `values` entry of their own."""
    entries = items(at(release, "values"))[1:]
    found = {key: text for entry in entries for key, text in mapping(at(from_json(entry), "objects")).items()}
    # The program of a Gateway's hook has such an entry too.
    return {key: text for key, text in found.items() if not key.startswith(f"ConfigMap/{GATEWAY_WAIT}")}


def _copies(releases: Iterable[Body | None]) -> set[tuple[str, str, str]]:
    keys = ((str(at(release, "namespace")), key.split("/")) for release in releases for key in copies_in(release))
    return {(parts[0], namespace, parts[-1]) for namespace, parts in keys}


def _route(item: Item) -> tuple[str, Key, str] | None:
    """Returns the namespace, key and subject of the route in an object that `publish` made."""
    if at(item.body, "metadata", "labels") != ROUTE_LABELS or is_canary(item.body) or _is_to_https(item):
        return None
    match _routes(item):
        case [route]:
            return item.namespace, (*route.key[:3], route.kind), route.subject
    return None


def _routes(item: Item) -> list[Route]:
    if item.kind == "Ingress":
        return list((routes_in(item.namespace, item.name, item.body) or {}).values())
    return list(Gateways().routes_in([item]).values())


def _is_to_https(item: Item) -> bool:
    return item.kind == "HTTPRoute" and item.name.endswith(_TO_HTTPS)


def _first_target(item: Item) -> list[str]:
    return [target for route in _routes(item) for target in route.targets][:1]


def _take_waiters(changes: Changes) -> list[Finding]:
    """Leaves out the objects of the hook that waits for a Gateway. They get a line if no route changes."""

    def is_its(change: Change) -> bool:
        bodies = (body for body in (change.before, change.after) if isinstance(body, dict))
        return all(is_waiters(Item(change.kind, change.namespace, change.name, b, change.address)) for b in bodies)

    alone = {change.address for change in changes.all if is_its(change)}
    alone -= {change.address for change in changes.of(*KINDS, BACKEND_TLS)}
    changes.all = [change for change in changes.all if not is_its(change)]
    had, has = ({item.address for item in side if is_waiters(item)} for side in (changes.before, changes.after))
    ends = (had - has) & {item.address for item in changes.after if item.kind in KINDS}
    found = [Finding(Level.CHECK, "", WAIT_ENDS)] * bool(ends)
    if not alone or changes.explained_elsewhere:
        return found
    changes.explained_elsewhere = True
    return found or [Finding(Level.ROUTINE, "", WAIT_BEGINS if alone - had else WAIT_CHANGES)]


def _without_route_parts(changes: Changes, moved: bool) -> list[Change]:
    """Leaves out the objects beside a route's Ingress, if a change to the routes of their release explains them."""
    others = {(item.address, item.key) for item in (*changes.before, *changes.after) if not is_route_part(item)}
    parts = {(item.address, item.key) for item in (*changes.before, *changes.after)} - others

    def is_part(change: Change) -> bool:
        return (change.address, (change.kind, change.namespace, change.name)) in parts

    busy = {change.address for change in changes.of("Ingress") if not is_part(change)}
    return [change for change in changes.all if not (is_part(change) and (moved or change.address in busy))]
