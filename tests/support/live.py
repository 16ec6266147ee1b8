"""Looks at an embedded cluster from outside, with kubectl, helm, its API and DNS queries."""

import itertools
import json
import socket
import threading
import time
from dataclasses import dataclass

import dns.exception
import dns.message
import dns.query
import httpx

from gatehouse.cluster import api
from gatehouse.embedded import embedded_cluster
from tests.support.project import run

IDLE = ["sh", "-c", "trap exit TERM; sleep 600 & wait"]
# These are read with no kubectl, which costs far more than its request.
KINDS = {
    word: kind
    for kind, words in {
        ("v1", "ConfigMap"): "configmap configmaps",
        ("v1", "PersistentVolumeClaim"): "pvc",
        ("v1", "Pod"): "pod pods",
        ("v1", "Secret"): "secret secrets",
        ("v1", "Service"): "service services",
        ("apps/v1", "Deployment"): "deploy",
    }.items()
    for word in words.split()
}


class Live:
    def __init__(self, embedded):
        self.embedded = embedded
        self.cluster = embedded_cluster(embedded)
        self.env = {"KUBECONFIG": str(embedded.kubeconfig), "GATEHOUSE_CLUSTER": str(embedded.directory)}

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.env, **options)

    def helm(self, *arguments):
        return run("helm", *arguments, env=self.env).stdout

    def get(self, namespace, *what):
        """The object or list, or None if there is none."""
        match what:
            case (word, "-l", selector) if word in KINDS:
                return self._read(namespace, *KINDS[word], labelSelector=selector)
            case (word,) if word in KINDS:
                return self._read(namespace, *KINDS[word])
            case (word, name) if word in KINDS and not name.startswith("-"):
                return self._read(namespace, *KINDS[word], name)
        found = self.kubectl("get", "-n", namespace, *what, "-o", "json", "--ignore-not-found").stdout
        return json.loads(found) if found else None

    def every(self, namespace, *what):
        return (self.get(namespace, *what) or {"items": []})["items"]

    def _read(self, namespace, version, kind, name="", **parameters):
        path = f"/{'apis' if '/' in version else 'api'}/{version}/namespaces/{namespace}/{kind.lower()}s/{name}"
        with api.connect(self.embedded.kubeconfig) as client:  # anew, as a restart may give the server another port
            response = client.get(path.removesuffix("/"), params=parameters)
        if response.status_code == 404:
            return None
        found = response.raise_for_status().json()
        items = [found] if name else found["items"]
        for item in items:  # as kubectl prints them
            item.update(apiVersion=version, kind=kind)
            item["metadata"].pop("managedFields", None)
        return found if items else None

    def exec(self, namespace, target, *command):
        return self.kubectl("exec", "-n", namespace, target, "--", *command).stdout

    def newest_pod(self, namespace):
        pods = [pod for pod in self.get(namespace, "pods")["items"] if "deletionTimestamp" not in pod["metadata"]]
        return max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])["metadata"]["name"]

    def wait_for_old_pods(self, namespace):
        """Until every pod that was told to stop is gone."""
        eventually(lambda: not any("deletionTimestamp" in p["metadata"] for p in self.every(namespace, "pods")))

    def port(self, namespace, service, port=53):
        """A loopback port that reaches a Service. For DNS, once kube-proxy has learnt of a new one."""
        local = self.embedded.forward(self.get(namespace, "service", service)["spec"]["clusterIP"], port)
        if port == 53:
            eventually(lambda: ask(local, "example.test", timeout=0.5))
        return local


def ask(port, name, kind="A", *, tcp=False, timeout=2, **options):
    query = dns.message.make_query(name, kind, use_edns=0, payload=4096)
    return (dns.query.tcp if tcp else dns.query.udp)(query, "127.0.0.1", timeout, port, **options)


def answers(port, name, kind="A", **options):
    return sorted(data.to_text() for records in ask(port, name, kind, **options).answer for data in records)


def eventually(check, seconds=60):
    """Returns the first true result of `check`, for what the cluster does in its own time."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except (dns.exception.Timeout, httpx.TransportError, OSError, EOFError):
            pass
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.25)


@dataclass
class Sample:
    sent: float
    result: object
    """None if the request was lost."""


class Load:
    """Makes each of `requests` after every `pause`, with no retry, until the `with` block ends or five minutes pass."""

    def __init__(self, *requests, pause=0.04):
        self._pause = pause
        self.samples = []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(request,)) for request in requests]

    @classmethod
    def from_the_same_ports(cls, port, name):
        """UDP queries whose source ports come round again, as a busy resolver's do.

        The node sends a known port to the same pod until that is no longer ready. It then forgets those flows, which
        loses a query if one is in flight.
        """
        clients = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(100)]
        for client in clients:
            client.setblocking(False)
        turns = itertools.cycle(clients)
        return cls(lambda: answers(port, name, timeout=1, sock=next(turns), ignore_errors=True))

    @classmethod
    def of_queries(cls, port, name):
        return cls(lambda: answers(port, name, timeout=5), lambda: answers(port, name, tcp=True, timeout=5))

    def _run(self, request):
        deadline = time.monotonic() + 300
        while not self._stop.wait(self._pause) and time.monotonic() < deadline:
            sent = time.monotonic()
            try:
                self.samples.append(Sample(sent, request() or None))
            except Exception as error:
                print(f"lost at {sent:.2f}: {error!r}")
                self.samples.append(Sample(sent, None))

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        print(f"{len(self.samples)} requests, {self.lost} lost")

    @property
    def lost(self):
        return sum(sample.result is None for sample in self.samples)

    def results_after(self, moment, count=100):
        """The distinct results of at least `count` requests sent after `moment`."""
        eventually(lambda: sum(sample.sent > moment for sample in self.samples) >= count)
        return {str(sample.result) for sample in self.samples if sample.sent > moment}
