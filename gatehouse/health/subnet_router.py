"""Reads from its monitor's log why a pod of a `SubnetRouter` is not ready."""

from constructs_lib.headscale.routers.monitor.names import CONTAINER, NOT_READY
from gatehouse.errors import CommandError
from gatehouse.review.edge.subnet_router import is_subnet_router
from gatehouse.review.secret_text import without_shapes
from gatehouse.verify.api import Api, Object


def why_not_routing(api: Api, pod: Object) -> str | None:
    """Returns None for any other pod. The text is the pod's own, so the caller must clean it."""
    if not is_subnet_router(pod):
        return None
    try:
        line = api.log(pod["metadata"]["namespace"], pod["metadata"]["name"], CONTAINER, 1, previous=False).strip()
    except CommandError:
        return None
    return without_shapes(line.removeprefix(NOT_READY)) if line.startswith(NOT_READY) else None
