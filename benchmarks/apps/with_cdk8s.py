"""Usage: with_cdk8s.py OBJECTS.json. Those that cdk8s-plus has a class for go through that."""

import json
import os
import sys
from pathlib import Path

import cdk8s
import cdk8s_plus_34 as plus

app = cdk8s.App(outdir=os.environ["CDKTF_OUTDIR"])
chart = cdk8s.Chart(app, "edge")
for number, item in enumerate(json.loads(Path(sys.argv[1]).read_text())):
    id, kind, spec = f"object-{number}", item.pop("kind"), item.get("spec", {})
    metadata = cdk8s.ApiObjectMetadata(**item.pop("metadata"))
    if kind == "ConfigMap":
        plus.ConfigMap(chart, id, metadata=metadata, data=item["data"])
    elif kind == "ServiceAccount":
        plus.ServiceAccount(chart, id, metadata=metadata)
    elif kind == "Service":
        ports = [plus.ServicePort(port=port["port"], name=port.get("name")) for port in spec["ports"]]
        plus.Service(chart, id, metadata=metadata, ports=ports)
    elif kind == "Deployment":
        containers = [
            plus.ContainerProps(name=each["name"], image=each["image"], args=each.get("args"))
            for each in spec["template"]["spec"]["containers"]
        ]
        plus.Deployment(chart, id, metadata=metadata, replicas=spec["replicas"], containers=containers)
    else:
        plain = cdk8s.ApiObject(chart, id, api_version=item.pop("apiVersion"), kind=kind, metadata=metadata)
        plain.add_json_patch(*(cdk8s.JsonPatch.add(f"/{field}", value) for field, value in item.items()))
app.synth()
