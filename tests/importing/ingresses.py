"""Manifests to import, and two ways to run what an import prints."""

import json
import re
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

import constructs_lib
from constructs_lib.ingress.route_path import parse_path
from constructs_lib.routing.foreign import NGINX
from gatehouse.importing.documents import parse
from gatehouse.importing.options import Options
from gatehouse.importing.sources import imported
from gatehouse.importing.summary import summary

HOST = "a.example.test"


def ingress(name="web", *paths, host=HOST, kind="Prefix", tls=None, namespace="apps", port=80, others=None, **nginx):
    """Each path leads to the Service `name`. A keyword such as `auth_type` is an annotation of ingress-nginx."""
    backend = {"service": {"name": name, "port": {"number" if isinstance(port, int) else "name": port}}}
    http = {"paths": [{"path": path, "pathType": kind, "backend": backend} for path in paths or ["/"]]}
    annotations = {NGINX + key.replace("_", "-"): text for key, text in nginx.items()} | (others or {})
    spec = {"ingressClassName": "nginx", "rules": [{"host": host, "http": http}]}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "spec": spec | ({"tls": [{"hosts": [host], "secretName": tls}]} if tls else {}),
    }


def stream(*documents):
    return "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in documents)


@dataclass
class Result:
    text: str
    summary: str
    leftovers: list

    def build(self, stack):
        """Runs the program with the real library."""
        names = {}
        exec(self.text, names)
        names["add_imported"](stack)

    def record(self):
        """Runs it with a controller that only notes its calls, which needs no synth."""
        calls = []

        def controller(_, id, **settings):
            calls.append({"call": "controller", "id": id, **settings})
            return SimpleNamespace(
                publish=lambda service, **given: calls.append({"call": "publish", "service": service, **given}),
                redirect=lambda host, **given: calls.append({"call": "redirect", "host": host, **given}),
                expose=lambda service, **given: calls.append({"call": "expose", "service": service, **given}),
            )

        stand_ins = {"IngressController": controller, "Certificate": lambda _, id, **given: given}
        with patch.dict(vars(constructs_lib), stand_ins):
            self.build(None)
        return calls

    @property
    def controller(self):
        return self.record()[0]

    @property
    def routes(self):
        return [each for each in self.record() if each["call"] in ("publish", "redirect")]

    def serving(self, path, host=HOST):
        return serving(self.routes, host, path)


def serving(routes, host, path):
    """The call that gets a request, by the library's own order of routes."""

    def where(route):
        return parse_path(route.get("path", "/"), exact=route.get("exact", False))

    hosts = (host, re.sub(r"^[^.]*", "*", host))
    found = [route for route in routes if route["host"] in hosts and where(route).matches(path)]
    return max(found, key=lambda route: (route["host"] == host, where(route).rank), default=None)


def run_import(*documents, **options):
    program, skipped = imported(parse(stream(*documents).encode(), "in.yaml"), Options(**options))
    return Result(program.text(), summary(program, skipped), list(program.leftovers))
