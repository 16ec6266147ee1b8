"""Works out the exposure on one side of a deploy, from the objects of all the stacks together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from gatehouse.review.documents import at
from gatehouse.review.edge.derived import is_route_part
from gatehouse.review.exposure import dns
from gatehouse.review.exposure.assumed import stand_ins
from gatehouse.review.exposure.http import Routes
from gatehouse.review.exposure.network import Network, name_of
from gatehouse.review.exposure.values import Endpoint, Mount, Snapshot
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE, claims


def snapshot(stacks: Sequence[tuple[str, str, Sequence[Item]]]) -> Snapshot:
    """`stacks` has the cluster, the name and the objects of each stack."""
    parts = [
        _of_cluster(cluster, [(name, objects) for its, name, objects in stacks if its == cluster])
        for cluster in sorted({cluster for cluster, _, _ in stacks})
    ]
    return Snapshot(
        tuple(each for part in parts for each in part.endpoints),
        tuple(each for part in parts for each in part.mounts),
        tuple(each for part in parts for each in part.backends),
    )


def _of_cluster(cluster: str, stacks: Iterable[tuple[str, Sequence[Item]]]) -> Snapshot:
    placed = [(stack, item) for stack, objects in stacks for item in (*objects, *stand_ins(objects))]
    objects = [item for _, item in placed]
    network = Network(objects)
    routes = Routes(objects, network)
    corefiles = {
        (item.namespace, item.name): item
        for item in objects
        if item.kind == "ConfigMap" and at(item.body, "data", "Corefile")
    }
    endpoints: set[Endpoint] = set()
    mounts: set[Mount] = set()
    for stack, item in placed:
        found = [] if is_route_part(item) else [*routes.of(item), *network.ports(item)]
        if item.kind in TEMPLATE:
            found += dns.served_by(item, corefiles, network)
            mounts |= {
                Mount(workload=name_of(item), path=path, claim=claim, stack=stack, cluster=cluster)
                for path, claim in claims(item.kind, item.namespace, item.name, item.body).items()
                if claim
            }
        endpoints |= {replace(each, stack=stack, cluster=cluster) for each in found}
    services = (item for item in objects if item.kind == "Service")
    backends = sorted((replace(network.backend(item), cluster=cluster) for item in services), key=repr)
    return Snapshot(tuple(sorted(endpoints, key=_order)), tuple(sorted(mounts, key=repr)), tuple(backends))


def _order(each: Endpoint) -> tuple[object, ...]:
    return each.kind, each.name, each.match, each.through, each.stack, each.backend, each.ways, each.guards


def cleaned(side: Snapshot, clean: Callable[[list[str]], Iterable[str]]) -> Snapshot:
    """The same with each text passed through `clean`, which hides secrets."""
    texts = {text for each in side.endpoints for text in (each.host, each.path, each.port, each.through, each.backend)}
    texts |= {text for each in side.endpoints for guard in each.guards for text in (guard.detail, *guard.addresses)}
    texts |= {text for each in side.mounts for text in (each.workload, each.path, each.claim)}
    texts |= {text for each in side.endpoints for text in each.backend_ports}
    texts |= {text for each in side.backends for text in (each.name, *each.ports, *each.repositories)}
    now = dict(zip(listed := list(texts), clean(listed), strict=True))
    if all(text == after for text, after in now.items()):
        return side
    endpoints = (
        replace(
            each,
            host=now[each.host],
            path=now[each.path],
            port=now[each.port],
            through=now[each.through],
            backend=now[each.backend],
            backend_ports=tuple(now[text] for text in each.backend_ports),
            guards=tuple(
                replace(guard, detail=now[guard.detail], addresses=tuple(now[text] for text in guard.addresses))
                for guard in each.guards
            ),
        )
        for each in side.endpoints
    )
    mounts = (replace(m, workload=now[m.workload], path=now[m.path], claim=now[m.claim]) for m in side.mounts)
    backends = (
        replace(
            each,
            name=now[each.name],
            ports=tuple(now[text] for text in each.ports),
            repositories=tuple(now[text] for text in each.repositories),
        )
        for each in side.backends
    )
    return Snapshot(tuple(endpoints), tuple(mounts), tuple(backends))
