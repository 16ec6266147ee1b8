"""Gives each claim of the default storage class a folder, and deletes the folder with the claim. Runs on the node."""

import shutil
import sys
import time
from pathlib import Path

import httpx

from gatehouse.cluster import api
from gatehouse.cluster.constants import NODE_NAME, NODE_STATE, PROVISIONER, STORAGE_CLASS
from gatehouse.cluster.state import INNER_KUBECONFIG

CLAIMS = "/api/v1/persistentvolumeclaims"
VOLUMES = "/api/v1/persistentvolumes"
FOLDERS = Path(NODE_STATE, "volumes")
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
PROVISIONER_WANTED = "volume.kubernetes.io/storage-provisioner"  # set on a claim once a pod needs it
RECHECK_SECONDS = 5


def main() -> None:
    with api.connect(Path(NODE_STATE, INNER_KUBECONFIG)) as client:
        while True:
            try:
                _wait_for_a_change(client, since=_reconcile(client))
            except (httpx.HTTPError, OSError) as error:
                print(error, file=sys.stderr, flush=True)
                time.sleep(RECHECK_SECONDS)


def _reconcile(client: httpx.Client) -> str:
    """Returns the version of the claims that it saw."""
    claims = client.get(CLAIMS).raise_for_status().json()
    volumes = {volume["metadata"]["name"]: volume for volume in api.items(client, VOLUMES)}
    for claim in claims["items"]:
        name = f"pvc-{claim['metadata']['uid']}"
        wanted = _annotation(claim, PROVISIONER_WANTED) == PROVISIONER and not claim["spec"].get("volumeName")
        if wanted and name not in volumes:
            (FOLDERS / name).mkdir(parents=True, exist_ok=True)
            api.apply(client, _volume(name, claim))
    for name, volume in volumes.items():
        released = volume["status"].get("phase") == "Released"
        unwanted = released and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        if unwanted and _annotation(volume, PROVISIONED_BY) == PROVISIONER:
            shutil.rmtree(FOLDERS / name, ignore_errors=True)
            client.delete(f"{VOLUMES}/{name}")
    return str(claims["metadata"]["resourceVersion"])


def _wait_for_a_change(client: httpx.Client, since: str) -> None:
    watch = {"watch": "true", "resourceVersion": since, "timeoutSeconds": str(RECHECK_SECONDS)}
    with client.stream("GET", CLAIMS, params=watch) as events:
        next(events.raise_for_status().iter_lines(), None)


def _volume(name: str, claim: api.Object) -> api.Object:
    on_the_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE_NAME]}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "storageClassName": claim["spec"].get("storageClassName", STORAGE_CLASS),
            "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
            "accessModes": claim["spec"]["accessModes"],
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "persistentVolumeReclaimPolicy": "Delete",
            "local": {"path": str(FOLDERS / name)},  # unlike hostPath, it honours a pod's fsGroup
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_the_node]}]}},
        },
    }


def _annotation(item: api.Object, name: str) -> object:
    return item["metadata"].get("annotations", {}).get(name)


if __name__ == "__main__":
    main()
