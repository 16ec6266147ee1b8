"""Ends when the gateway has accepted every route of a release, and fails if it does not. Helm runs this as a hook."""

import argparse
import http.client
import json
import os
import ssl
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from .acceptance import API_VERSION, PLURALS, Object, Objection, objections

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_GRACE_SECONDS = 10  # a gateway may see a route before it sees the route's Service


def _listed(namespace: str, kind: str) -> list[Object]:
    tls = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13, and older clusters' certificates fail it
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    login = {"Authorization": f"Bearer {(_ACCOUNT / 'token').read_text(encoding='ascii')}"}
    with closing(http.client.HTTPSConnection(host, port, timeout=10, context=tls)) as connection:
        connection.request("GET", f"/apis/{API_VERSION}/namespaces/{namespace}/{PLURALS[kind]}", headers=login)
        response = connection.getresponse()
        if response.status != http.client.OK:
            raise OSError(f"status {response.status}")
        return [{**item, "kind": kind} for item in json.load(response)["items"]]


def _objections(options: argparse.Namespace) -> Iterator[Objection]:
    for kind in options.kinds:
        try:
            listed = _listed(options.namespace, kind)
        except (OSError, http.client.HTTPException, ValueError) as error:
            yield Objection(f"The {PLURALS[kind]} of {options.namespace} cannot be read: {error}", False)
            continue
        for body in listed:
            if body["metadata"].get("annotations", {}).get("meta.helm.sh/release-name") == options.release:
                title = f"{kind} {body['metadata']['name']}"
                yield from (Objection(f"{title}: {each.text}", each.refused) for each in objections(body))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int, required=True)
    parser.add_argument("namespace")
    parser.add_argument("release")
    parser.add_argument("kinds", nargs="+", choices=PLURALS)
    options, start = parser.parse_args(), time.monotonic()
    refused_since: dict[Objection, float] = {}
    said: list[Objection] = []
    while found := list(_objections(options)):
        now = time.monotonic()
        if found != said:
            print(*(each.text for each in found), sep="\n", flush=True)
            said = found
        refused_since = {each: refused_since.get(each, now) for each in found if each.refused}
        if now - min(refused_since.values(), default=now) > _GRACE_SECONDS or now - start > options.seconds:
            sys.exit(1)
        time.sleep(0.5)


if __name__ == "__main__":
    main()
