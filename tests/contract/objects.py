"""Checks the objects that the bundled chart has released."""

import json
import re

from constructs_lib.headscale.reloader.report import CONTAINER as RELOADER


def _released(live, namespace):
    for release in json.loads(live.helm("list", "-n", namespace, "-o", "json")):
        if release["chart"].startswith("gatehouse-objects"):
            text = "".join(live.helm("get", part, "-n", namespace, release["name"]) for part in ("manifest", "hooks"))
            yield from map(json.loads, re.findall(r"^\{.*", text, re.MULTILINE))


def check_released_objects(live, namespace):
    """A strict dry run, under the namespace's Pod Security level. Returns how many containers it found probed."""
    objects = list(_released(live, namespace))
    copies = [
        {**item, "metadata": {**item["metadata"], "name": f"copy-{n}", "namespace": namespace}}
        for n, item in enumerate(objects)
    ]
    strict = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    live.kubectl("create", "-f", "-", *strict, input="\n".join(map(json.dumps, copies)))

    pods = [item["spec"]["template"]["spec"] for item in objects if item["kind"] in ("Deployment", "StatefulSet")]
    containers = [container for pod in pods for container in pod["containers"]]
    for container in containers:
        # If headscale's sidecar were not ready for a moment, a server that works would get no traffic.
        probes = {"startupProbe"} if container["name"] == RELOADER else {"readinessProbe", "livenessProbe"}
        assert probes <= container.keys()
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
    return len(containers)
