"""Twenty everyday edits to the constructs stay routine, and within ten lines."""

import pytest

from constructs_lib import (
    Chart,
    ConfigMapGenerator,
    CoreDns,
    HelmRelease,
    IngressController,
    PodDnsConfig,
    Resources,
    Secret,
    Volume,
    Workload,
)
from gatehouse.review.judge import judge
from gatehouse.review.model import Level
from gatehouse.review.output import text
from gatehouse.review.sources.code import compared
from tests.support.project import Project, example_zone

USUAL = {
    "hosts": {"a": "192.0.2.1", "b": "192.0.2.2", "c": "192.0.2.3"},
    "dns": {},
    "public": {},
    "secret": {"keys": ["password"]},
    "literals": {"MODE": "slow"},
    "size": "1Gi",
    "web": {},
    "routes": [{}],
    "version": "1.2.3",
    "values": {"replicaCount": 1},
    "workers": 0,
}
EDITS = {
    "a record changes": {"hosts": {**USUAL["hosts"], "a": "192.0.2.9"}},
    "a record is added": {"hosts": {**USUAL["hosts"], "d": "192.0.2.4"}},
    "three hosts are renamed": {"hosts": dict(zip("xyz", USUAL["hosts"].values(), strict=True))},
    "more DNS servers": {"dns": {"replicas": 3}},
    "an access log": {"public": {"access_log": True}},
    "more controllers": {"public": {"replicas": 5}},
    "a new image": {"web": {"image": "web:1.5.0"}},
    "more replicas": {"web": {"replicas": 3}},
    "a variable": {"web": {"env": {"LOG": "debug"}}},
    "an argument": {"web": {"args": ["--fast"]}},
    "more memory": {"web": {"resources": Resources(memory="256Mi")}},
    "a health check": {"web": {"health_path": "/up"}},
    "a resolver option": {"web": {"dns_config": PodDnsConfig(options={"ndots": 2})}},
    "a node selector": {"web": {"pod_spec": {"nodeSelector": {"disk": "ssd"}}, "timeout": 600}},
    "a setting": {"literals": {"MODE": "fast"}},
    "a rotation and a new key": {"secret": {"keys": ["password", "user"], "revision": 2}},
    "a larger volume": {"size": "2Gi"},
    "a route's limits": {"routes": [{"timeout": 30, "max_body_size": "10M"}]},
    "a chart's patch and size": {"version": "1.2.4", "values": {"replicaCount": 2}},
    "a new worker": {"workers": 1},
}


def _synth(folder, edit):
    settings = {**USUAL, **edit}

    def build(stack):
        zone, here = example_zone(), {"namespace": "apps"}
        for name, address in settings["hosts"].items():
            zone.add(name, "A", address)
        CoreDns(stack, "dns", namespace="dns", zones=[zone], **settings["dns"])
        public = IngressController(stack, "public", namespace="edge", **settings["public"])
        Secret(stack, "db", **here, **settings["secret"])
        data = Volume(stack, "data", name="data", **here, size=settings["size"], access_mode="ReadWriteMany")
        env = ConfigMapGenerator(stack, "env", **here, literals=settings["literals"])
        arguments = {"image": "web:1.4.2", "port": 80, "env_from": [env], "volumes": {"/data": data}, **settings["web"]}
        web = Workload(stack, "web", **here, **arguments)
        for route in settings["routes"]:
            public.publish(web.service, host="app.example.test", **route)
        chart = Chart.repository("https://charts.example.test", "wiki", settings["version"])
        HelmRelease(stack, "wiki", **here, chart=chart, values=settings["values"])
        for number in range(settings["workers"]):
            Workload(stack, f"worker-{number}", **here, image="worker:1.0.0")

    project = Project(folder)
    project.synth_stack(build)
    return project.stack_folder()


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return _synth(tmp_path_factory.mktemp("usual"), {})


@pytest.mark.parametrize("name", EDITS)
def test_an_everyday_edit_is_routine_and_short(usual, tmp_path, name):
    found = judge([compared("edge", usual, _synth(tmp_path, EDITS[name]))], "code")
    print(shown := text.render(found))
    assert {finding.level for finding in found.stacks[0].findings} == {Level.ROUTINE}
    assert len(shown.splitlines()) <= 10
