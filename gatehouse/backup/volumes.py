"""Finds the second volume, which has a server's scheduled copies. It outlives the schedule that wrote them."""

from constructs_lib.contract import NAME_LABEL
from constructs_lib.headscale.backup.copier import names
from gatehouse.backup.server import Server, claim_in
from gatehouse.backup.workbench import APPLICATION
from gatehouse.errors import CommandError
from gatehouse.review.documents import at, items
from gatehouse.review.pod_template import TEMPLATE


def second_claim(server: Server, given: str | None) -> str | None:
    """`given` is from --volume. No claim is guessed without it, as one that is left over may be another server's."""
    if given is None:
        schedule = server.live.api.get("batch/v1", "CronJob", server.namespace, server.name + names.SUFFIX)
        name = claim_in(at(schedule, *TEMPLATE["CronJob"], "spec"), names.COPIES_VOLUME)
        return name if name and server.get("PersistentVolumeClaim", name) else None
    if given not in (unused := unused_claims(server)):
        fix = f"name one of {', '.join(unused)}" if unused else "it has none"
        raise CommandError(f"--volume takes a bound claim in {server.namespace} that no other pod uses; {fix}")
    return given


def unused_claims(server: Server) -> list[str]:
    """Mounting a claim gives its files to the server's group, which could stop a pod that uses it."""
    api, ours = server.live.api, (names.APPLICATION, APPLICATION)
    pods = (
        pod for pod in api.every("v1", "Pod", server.namespace) if at(pod, "metadata", "labels", NAME_LABEL) not in ours
    )
    volumes = (
        volume for spec in (server.spec, *(pod["spec"] for pod in pods)) for volume in items(spec.get("volumes"))
    )
    used = {at(volume, "persistentVolumeClaim", "claimName") for volume in volumes}
    return sorted(
        name
        for claim in api.every("v1", "PersistentVolumeClaim", server.namespace)
        if (name := claim["metadata"]["name"]) not in used
        and at(claim, "status", "phase") == "Bound"
        and "deletionTimestamp" not in claim["metadata"]
    )
