"""The names, labels and typed records that the library writes and the `gatehouse` command reads.

Both sides import them from here, so neither has to guess what the other means. They end up in clusters and in
Terraform state, so a released value never changes.
"""

import re
from enum import StrEnum
from typing import Any, NamedTuple, NotRequired, TypedDict

from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.records import DeclaredFollowedRecord, DeclaredRecords

# Environment variables that the command sets when it runs the app.
READ_ONLY = "GATEHOUSE_READ_ONLY"  # synth must not write into the project
OFFLINE = "GATEHOUSE_OFFLINE"  # synth must not read a cluster
RUN_CHECKS = "GATEHOUSE_RUN_CHECKS"  # names a JSON file of CheckRuns, which synth runs and fills in

# Terraform.
PROVIDER_ALIAS = "gatehouse"  # every Helm and Kubernetes resource of ours uses the provider with this alias
PLUMBING = "gatehouse_"  # starts the names of the blocks that only make a deploy safe
PIN = "gatehouse_cluster"  # starts the names of the resources that tie a state to its cluster
RECORDS = "gatehouse_records"  # the data source that reads owner records, and the local that has their fields
ARRIVED = "gatehouse_arrived"  # has an instance for each component, with the time at which it came into the stack
HELD = "gatehouse_held_"  # starts the locals with the routes that a stack serves until another has taken them over
SERVERS = "gatehouse_servers"  # remembers the names of the servers, to notice a rename
NODE_PORTS = "gatehouse_node_ports"  # the local with a stack's fixed node ports, and the data source of their holders
HANDS_OVER = "gatehouse_hands_over"  # a variable that the command sets, as it can hand a moved Secret to its new stack
SECRET_VARIABLE = "secret_"  # starts the name of each write-only variable
PLACEHOLDER = "dW51c2Vk"  # the value that a review gives such a variable: "unused", in base64
OBJECTS_ASSET = "objects-chart"  # is in the chart path of every release of the bundled chart


class Role(StrEnum):
    """The start of a Terraform resource's name, for the resources that the command treats specially."""

    ADDRESS = "address"  # looks up the cluster IP of a Service
    CERTIFICATE = "certificate"  # the release of a Certificate
    COMPONENT = "component"  # an empty resource that is applied after everything in a user's Component
    DELEGATION = "delegation"  # holds the records that a CoreDns's parent zones need
    DRAIN = "drain"  # the release of the drain hook, beside the official CoreDNS chart
    GUARD = "guard"  # an empty Secret, which fails a plan when the cluster is unreachable
    ISSUED = "issued"  # the release whose hook waits until a certificate is issued
    ISSUER = "issuer"  # the release of a ClusterIssuer
    OWNER = "owner"  # a component's owner record
    ROUTES = "routes"  # the release with one controller's routes in one namespace
    SERIAL = "serial"  # remembers when a zone last changed; a hash of the origin follows it


SECRET_TYPE = "kubernetes_secret_v1"
RECORD_ADDRESS = f"{SECRET_TYPE}.{Role.OWNER}_"  # starts the address of each owner record
ROUTES_ADDRESS = f"helm_release.{Role.ROUTES}_"  # starts the address of each routes release

# Labels.
NAME_LABEL = "app.kubernetes.io/name"
INSTANCE_LABEL = "app.kubernetes.io/instance"
ROUTE_LABELS = {NAME_LABEL: "gatehouse-route"}  # on the Ingresses that `publish` makes
SOLVER_LABEL = "acme.cert-manager.io/http01-solver"  # on an Ingress that cert-manager makes for one challenge
SHARD_LABEL = "gatehouse/zones-of"  # on a ConfigMap that holds parts of large zones; the value is the CoreDns's name
HELPER_LABEL = "gatehouse/helper"  # never in a selector or a pod template, where adding it would restart pods
GUARD_NAME = "gatehouse-guard-"  # the API server adds a suffix
OWNER_NAME = "gatehouse-owner"  # starts the name of an owner record
WAIT_ACCOUNT = "headscale-user-wait"  # the service account of Helper.WAIT
GATEWAY_WAIT = "gateway-wait-"  # starts the name of the account, role and program of a Helper.WAIT for a gateway


class Helper(StrEnum):
    """The values of HELPER_LABEL. It marks the objects that serve no client and only make a deploy safe."""

    DRAIN = "drain"  # a hook Pod that holds a deploy open while the old pods drain
    GUARD = "guard"  # the Secret of Role.GUARD
    OWNER = "owner"  # the Secret of Role.OWNER
    PROBE = "probe"  # the Ingress and Service that show when a new Traefik pod has loaded its routes
    WAIT = "wait"  # a hook Pod that waits for the headscale controller, a certificate, or a gateway to accept routes

    @property
    def labels(self) -> dict[str, str]:
        return {HELPER_LABEL: self.value}


def selector(application: str, name: str) -> dict[str, str]:
    """The labels of a component's pods. Kubernetes never lets a selector change."""
    return {NAME_LABEL: application, INSTANCE_LABEL: name}


# Annotations.
RESOURCE_POLICY = "helm.sh/resource-policy"
KEEP = {RESOURCE_POLICY: "keep"}
PORT_ANNOTATION = "gatehouse/"  # on a controller's Service, followed by a port's name; the value is where it leads
CERTIFICATE_ANNOTATION = "gatehouse/certificate"  # on a Secret; the expiry and fingerprint of each certificate file
KEYS_ANNOTATION = "gatehouse/keys"  # a plan has neither the values nor the keys of a Secret, so this names the keys
WRITER_LABEL = "gatehouse/writes-to"  # on a headscale pod; the value is a hash of its claim's name


class Owner(StrEnum):
    """The annotations of an owner record, which is a Secret with no data."""

    STACK = "gatehouse/stack"  # the id of the stack that owns the component
    STACKS = "gatehouse/stacks"  # the ids of the app's stacks in this cluster, with spaces between them
    PROJECT = "gatehouse/project"  # the project of the stack's KubernetesState when the record was made
    RESOURCES = "gatehouse/resources"  # JSON: what `terraform import` takes, by address


NO_PROJECT = "-"  # the Owner.PROJECT of a stack that has another backend

# What to do instead of an edit that a plan refuses. A review of the code alone gives the same advice.
RENAME_STEPS = (
    "Kubernetes cannot rename it, so it would be deleted and made again, and requests would be lost. To rename it in "
    "the code alone, keep its old name= and namespace=. To replace it, deploy the new one beside it, move the clients, "
    "and remove the old one in a later deploy."
)
REMOVED_STACK_STEPS = (
    "To retire it, keep it in the code with its backend and no constructs, and deploy every stack until its plan is "
    "empty; then remove it."
)
SWAP_STEPS = (
    "A node port cannot change hands in one deploy. First give the Service that has it another one that is free, and "
    "deploy; then hand this one on."
)


class Restart(StrEnum):
    """The pod annotations that only exist to restart the pods when something else changes."""

    CONFIG = "gatehouse/config-versions"
    HEADERS = "gatehouse/headers"
    SECRETS = "gatehouse/secret-versions"
    TOKENS = "gatehouse/late-values"


def version_key(fingerprint: str) -> str:
    """The empty key in a component's ConfigMap that is named after the content of the others."""
    return f"version-{fingerprint}"


FINGERPRINT = "[0-9a-f]{12}"
VERSION_KEY = re.compile(version_key(FINGERPRINT))

# CoreDNS.
COREDNS_FOLDER = "/etc/coredns"
OWN_COREFILE = "own.conf"  # with the official chart, the file there that holds the user's Corefile
KEY_FOLDER = "/etc/coredns-keys"
SHARD_FOLDER = "/etc/coredns-zones"
COMPANION = "companion.py"  # the program that runs beside a CoreDNS that has secondaries
EMPTY_ZONE = "gatehouse.invalid."  # the zone of a server block that answers nothing
REFUSING = "forward . 127.0.0.1:1054"  # sends a query to a port of the same pod that has no zone, and so refuses it
RELAY_PORT = 1055  # on loopback, for the blocks that sign each answer of a zone that is also signed whole
TSIG_VARIABLE = "GATEHOUSE_TSIG_"  # starts the name of each variable that has the secret of a transfer key
FILLER = r"TYPE65280 \# 3 656e74"  # a record of a private type, for a name that only has other names under it


class ZoneVolume(StrEnum):
    """The volumes of a CoreDNS pod that come and go with its zones and keys."""

    KEYS = "gatehouse-keys"
    SHARDS = "gatehouse-zones"
    SIGNED = "gatehouse-signed"


# Certificates.
CERT_MANAGER_API = "cert-manager.io/v1"
LETS_ENCRYPT = "https://acme-v02.api.letsencrypt.org/directory"
LETS_ENCRYPT_STAGING = "https://acme-staging-v02.api.letsencrypt.org/directory"
TEMPORARY_CERTIFICATE = "cert-manager.io/issue-temporary-certificate"  # a self-signed one, until the first is issued
ACME_LABEL = "_acme-challenge"  # under a host, the name at which an authority looks for its challenge
ACME_ZONE = "_challenges"  # under a zone's origin, the child zone that holds its challenges
CHALLENGE_SERVER = "acme-challenges"  # the application in the selector of the server of those zones
KNOT_CONFIG, KNOT_SETTINGS = "knot.conf", "challenges.json"  # the files in its ConfigMap
CERTIFICATE_WAIT = "certificate-wait-"  # starts the name of the account, role and program of a Helper.WAIT for one

# Ingress controllers.
TRAEFIK = "traefik"  # the application in its selector, and the start of its container's name
TRAEFIK_CONTAINER = re.compile(TRAEFIK + "(-[0-9a-f]{6})?")  # the suffix is a hash of the exposed ports
TRAEFIK_ROUTER = traefik.ROUTER  # starts the annotations that it reads on an Ingress
ROUTER = "router"  # the sidecar that turns the behaviour of routes into Traefik's configuration
ROUTER_PROGRAM = "-router-program"  # follows the controller's name in that of the ConfigMap with its source
TRAEFIK_PROBE = traefik.PROBE  # the entry point of Helper.PROBE
TRAEFIK_TO_HTTPS = traefik.TO_HTTPS  # the middleware that redirects
TRAEFIK_REDIRECT = {f"{TRAEFIK_ROUTER}.middlewares": f"{TRAEFIK_TO_HTTPS}@file"}
NGINX_REDIRECT = {"nginx.ingress.kubernetes.io/ssl-redirect": "true"}


def nginx_selector(release: str) -> dict[str, str]:
    return {**selector("ingress-nginx", release), "app.kubernetes.io/component": "controller"}


def stream_name(port: int, protocol: str) -> str:
    """The name of an exposed port, in the pods and in the Service. The ingress-nginx chart uses this form."""
    return f"{port}-{protocol.lower()}"


STREAM_NAME = re.compile(r"\d+-(tcp|udp)")

# headscale.
HEADSCALE = "headscale"  # the application in its selector, its container, and the name of its official image

# The file in each stack's folder that says what the code declares. None stands for a value that only Terraform knows.
FILE_NAME = "gatehouse.json"
FORMAT = 1


class DeclaredCluster(TypedDict):
    kubeconfig: str
    """Relative to the stack's folder, unless it is absolute or starts with `~`."""
    context: str


class DeclaredRecord(NamedTuple):
    """In JSON this is a list, so unpack it instead of reading its fields by name."""

    name: str
    ttl: int
    type: str
    value: str | None


class DeclaredZone(TypedDict):
    origin: str
    fingerprint: str
    """What the server answers as its NSID while it serves this version of the zone."""
    file: str
    """The zone's key in the server's ConfigMap."""
    records: list[DeclaredRecord]
    parent: list[str]
    """The records that the parent zone needs."""
    followed: NotRequired[list[DeclaredFollowedRecord]]
    """The hosts whose records come from a load balancer's status. They are not in `records`."""


class DeclaredTransferKey(TypedDict):
    name: str
    secret: str | None
    key: str


class DeclaredDns(TypedDict):
    namespace: str
    name: str
    service: str
    config_map: str
    zones: list[DeclaredZone]
    transfer_keys: NotRequired[list[DeclaredTransferKey]]


class DeclaredTls(TypedDict):
    namespace: str
    secret: str | None


class DeclaredRoute(TypedDict):
    namespace: str
    ingress: str
    host: str
    path: str
    service: str
    tls: DeclaredTls | None
    redirect: bool
    content: dict[str, Any] | None
    """The Ingress's `spec` and `annotations`."""
    behaviour: NotRequired[Behaviour]
    """Absent if it only leads a prefix to a Service."""
    call: NotRequired[str]
    """The call that made it, with its file and line."""


class DeclaredPort(TypedDict):
    name: str
    port: int
    protocol: str
    node_port: int | None
    service: str
    """As namespace/name."""
    service_port: int | None


class DeclaredTailnet(TypedDict):
    """How a tailnet finds and reaches a private ingress. The server and the router are in the controller's stack."""

    server: str
    """As namespace/name."""
    router: str
    """As namespace/name."""
    hosts: list[str]
    """Those that get an extra record."""


DeclaredIngress = TypedDict(
    "DeclaredIngress",
    {
        "namespace": str,
        "name": str,
        "class": str,
        "routes": list[DeclaredRoute],
        "ports": list[DeclaredPort],
        "engine": NotRequired[str],
        "call": NotRequired[str],  # the construct's path, with the file and line that made it
        "addresses": NotRequired[list[str]],  # empty if only Terraform knows one of them, or it is a name
        "trusted_proxies": NotRequired[list[str]],
        "proxy_protocol": NotRequired[bool],
        "records": NotRequired[DeclaredRecords],
        "tailnet": NotRequired[DeclaredTailnet],  # only a private ingress has it
    },
)


class DeclaredGateway(TypedDict):
    namespace: str
    name: str
    call: str
    addresses: list[str]
    """Empty if the code gives none, or if only Terraform knows one of them."""
    routes: list[DeclaredRoute]
    """The `ingress` of each is the name of its first object."""
    objects: dict[str, list[dict[str, Any]]]
    """The `kind`, `name` and `spec` of each route's objects, by its namespace/ingress."""
    records: DeclaredRecords


class DeclaredChallenges(TypedDict):
    """The server that holds the DNS-01 challenges of a CoreDns. Its Service, Secret and StatefulSet have one name."""

    dns: str
    """The CoreDns, as namespace/name."""
    namespace: str
    name: str
    zones: dict[str, dict[str, str]]
    """For each child zone, the name of the TXT record by host. Names end in a dot, and hosts have no `*.`."""


class DeclaredIssuer(TypedDict):
    name: str
    """That of the ClusterIssuer."""
    namespace: str
    server: str
    call: str
    challenges: DeclaredChallenges | None


class DeclaredCertificate(TypedDict):
    namespace: str
    name: str
    secret: str
    hosts: list[str]
    issuer: str | None
    issuer_kind: str
    waits: bool
    """True if a deploy waits until it is issued."""
    call: str


class DeclaredCheck(TypedDict):
    """A check from `Component.add_check`, and the Service that it needs."""

    component: str
    """The construct's path."""
    title: str
    namespace: str
    service: str
    port: int
    protocol: str


class CheckRun(TypedDict):
    """Asks the app to run a DeclaredCheck against an address."""

    component: str
    title: str
    host: str
    port: int
    failure: str | None
    """The app replaces this with what went wrong, or with None."""


class Declared(TypedDict):
    """The whole file."""

    format: int
    cluster: DeclaredCluster | None
    dns: NotRequired[list[DeclaredDns]]
    ingress: NotRequired[list[DeclaredIngress]]
    gateways: NotRequired[list[DeclaredGateway]]
    issuers: NotRequired[list[DeclaredIssuer]]
    certificates: NotRequired[list[DeclaredCertificate]]
    checks: NotRequired[list[DeclaredCheck]]
    copies: NotRequired[list[str]]
    """The namespace/name of each route's object that the stack may have as a copy, after it moved to another stack."""
