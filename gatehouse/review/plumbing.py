"""Removes the fields that change only as a side effect of another change, before any reader sees an object.

It also parses the files of a Traefik controller, so that a reader can explain single settings in them.
"""

import copy
import re
from typing import Any

from constructs_lib import contract
from constructs_lib.routing.records import without_external_dns
from gatehouse.review.backups import strip_copiers
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.controller import is_traefiks, open_files
from gatehouse.review.model import Body
from gatehouse.review.objects import RELEASE
from gatehouse.review.pod_template import TEMPLATE, containers

GENERATED_SUFFIX = re.compile(r"-[bcdfghkmt2456789]{10}\Z")  # the hash that kustomize adds to a generated name
ROUTE_KINDS = ("Ingress", "HTTPRoute", "GRPCRoute")
_CHECKSUM = re.compile(r"(?i)checksum|sha256|[-/]hash$|restartedAt")  # how other charts restart their pods


def without_plumbing(kind: str, body: Body) -> Body:
    body = copy.deepcopy(body)
    if kind in TEMPLATE:
        strip_copiers(kind, body)
        _strip_template(at(body, *TEMPLATE[kind]))
    elif kind == "ConfigMap" and is_traefiks(body):
        open_files(mapping(body.get("data")))
    elif kind in ROUTE_KINDS and (annotations := mapping(at(body, "metadata", "annotations"))):
        del body["metadata"]["annotations"]  # what they tell external-dns is reported by host
        body["metadata"] |= {"annotations": others} if (others := without_external_dns(annotations)) else {}
    elif kind == RELEASE:  # the official CoreDNS chart
        files = items(at(body, "values", "zoneFiles"))
        files[:] = [file for file in files if not is_version_file(file)]
        _strip_zone_volumes(at(body, "values", "extraVolumes"), at(body, "values", "extraVolumeMounts"))
    return body


def is_version_file(file: Any) -> bool:
    return bool(contract.VERSION_KEY.fullmatch(str(at(file, "filename"))))


def _strip_zone_volumes(*lists: Any) -> None:
    for listed in map(items, lists):
        listed[:] = [each for each in listed if at(each, "name") not in list(contract.ZoneVolume)]


def _strip_template(template: Any) -> None:
    """The restart is still reported, and so are the zones, secondaries and ports that cause these fields to change."""
    metadata = mapping(at(template, "metadata"))
    annotations = mapping(metadata.get("annotations"))
    for key in [key for key in annotations if key in list(contract.Restart) or _CHECKSUM.search(key)]:
        del annotations[key]
    if not annotations:
        metadata.pop("annotations", None)
    _strip_zone_volumes(at(template, "spec", "volumes"), *(each.get("volumeMounts") for each in containers(template)))
    companion, running = f"{contract.COREDNS_FOLDER}/{contract.COMPANION}", items(at(template, "spec", "containers"))
    running[:] = [each for each in running if companion not in items(at(each, "command"))]
    sources = [at(volume, "configMap") for volume in items(at(template, "spec", "volumes"))]
    for container in containers(template):
        sources += [at(source, "configMapRef") for source in items(container.get("envFrom"))]
        sources += [at(variable, "valueFrom", "configMapKeyRef") for variable in items(container.get("env"))]
        if contract.TRAEFIK_CONTAINER.fullmatch(str(container.get("name"))):
            container["name"] = contract.TRAEFIK
            ports = items(container.get("ports"))
            ports[:] = [p for p in ports if at(p, "hostPort") or not contract.STREAM_NAME.fullmatch(str(at(p, "name")))]
    for source in map(mapping, sources):
        if "name" in source:
            source["name"] = GENERATED_SUFFIX.sub("", str(source["name"]))
        if any(contract.VERSION_KEY.fullmatch(str(at(item, "key"))) for item in items(source.get("items"))):
            del source["items"]  # it lists every key of the ConfigMap
