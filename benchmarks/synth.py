"""Synth, beside plain CDKTF and cdk8s-plus."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import APPS, ROOT, compare, target
from gatehouse.project import Project
from gatehouse.review.model import Resource
from gatehouse.review.objects import items_of
from gatehouse.review.sources.code import configured
from gatehouse.tools import Tools

BASELINE, REFERENCE = "Plain CDKTF: both providers, two resources", "The reference environment, with headscale"
SMALL, LARGE = "10,000 records and 500 published hosts", "100,000 records and 5,000 published hosts"


def run(scratch: Path) -> Iterator[bool]:
    def app(file: Path, *arguments: object, **variables: object) -> str:
        settings = (f"{name}={value}" for name, value in {"CDKTF_OUTDIR": scratch / file.stem, **variables}.items())
        return shlex.join(["env", *settings, "python", *map(str, (file, *arguments))])

    (scratch / "objects.json").write_text(json.dumps(list(_reference_objects(scratch))))
    commands = {
        BASELINE: app(APPS / "baseline.py"),
        "A bare `import cdktf`": "python -c 'import cdktf'",
        "cdk8s-plus, on the objects of the reference environment": app(
            APPS / "with_cdk8s.py", scratch / "objects.json", PYTHONPATH=Tools.find().root / "bench"
        ),
        REFERENCE: app(ROOT / "main.py", GATEHOUSE_ENV="production"),
        SMALL: app(APPS / "large.py", 10_000, 500),
        LARGE: app(APPS / "large.py", 100_000, 5000),
    }
    costs = compare(commands, ROOT)
    yield target("reference / plain, time", costs[REFERENCE].seconds / costs[BASELINE].seconds, 0.35)
    yield target("reference / plain, memory", costs[REFERENCE].megabytes / costs[BASELINE].megabytes, 1)
    yield target("10,000 records / plain, time", costs[SMALL].seconds / costs[BASELINE].seconds, 1)
    yield target("100,000 / 10,000 records, time", costs[LARGE].seconds / costs[SMALL].seconds, 12)


def _reference_objects(scratch: Path) -> Iterator[dict[str, object]]:
    (folder,) = Project(ROOT).synthesize(scratch / "reference", GATEHOUSE_ENV="production")
    for address, body in configured(folder):
        if address.startswith(("helm_release.", "kubernetes_service")):
            for item in items_of(Resource(address, address.partition(".")[0], None, body), body):
                if item.kind != "release":
                    metadata = {**item.body.get("metadata", {}), "name": item.name, "namespace": item.namespace}
                    yield {"apiVersion": "v1", **item.body, "kind": item.kind, "metadata": metadata}
