"""Makes namespaces of the embedded cluster admit pods as OpenShift does."""

import base64
import json
from contextlib import contextmanager
from pathlib import Path

from gatehouse.cluster import PYTHON_IMAGE
from gatehouse.cluster.credentials import write_certificate
from tests.support import restricted_v2
from tests.support.live import eventually

NAME, HOME = "restricted-v2", "kube-system"


def _objects(folder, namespaces):
    def item(kind, version="v1", **fields):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": NAME, "labels": {"app": NAME}}, **fields}

    write_certificate(folder / "tls.crt", folder / "tls.key", [f"{NAME}.{HOME}.svc"])
    files = {path.name: path.read_text() for path in (*folder.glob("tls.*"), Path(restricted_v2.__file__))}
    container = {"name": "main", "image": PYTHON_IMAGE, "command": ["python3", "/files/restricted_v2.py"]}
    container["volumeMounts"] = [{"name": "files", "mountPath": "/files"}]
    chosen = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
    webhook = {
        "name": "scc.openshift.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": {"matchExpressions": [chosen]},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "clientConfig": {
            "service": {"name": NAME, "namespace": HOME, "port": restricted_v2.PORT},
            "caBundle": base64.b64encode(files["tls.crt"].encode()).decode(),
        },
    }
    return [
        item("ConfigMap", data=files),
        item("Pod", spec={"containers": [container], "volumes": [{"name": "files", "configMap": {"name": NAME}}]}),
        item("Service", spec={"selector": {"app": NAME}, "ports": [{"port": restricted_v2.PORT}]}),
        item("MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1", webhooks=[webhook]),
    ]


def _listed(items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


@contextmanager
def like_openshift(live, folder, *namespaces):
    """Makes the namespaces, and waits until a pod with a fixed user is refused in the first."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    made = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n, "labels": labels}} for n in namespaces]
    objects = _objects(folder, namespaces)
    live.kubectl("create", "-n", HOME, "-f", "-", input=_listed([*made, *objects]))
    fixed = json.dumps({"spec": {"securityContext": {"runAsUser": 65532}}})
    probe = ("run", "fixed", "-n", namespaces[0], "--image=none", "--dry-run=server", f"--overrides={fixed}")
    try:
        eventually(lambda: "must be in the namespace's range" in live.kubectl(*probe, expect=None).output)
        yield
    finally:
        live.kubectl("delete", "-n", HOME, "-f", "-", "--grace-period=0", "--force", input=_listed(objects))
        live.kubectl("delete", "namespace", *namespaces, "--wait=false")
