import pytest

from constructs_lib import PodDnsConfig, SecretRef, Volume, Workload
from tests.support.project import addresses, refused, released


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"port": 0}, "port is 0; use a whole number from 1 to 65535"),
        ({"health_path": "/"}, "needs a port="),
        ({"command": "sleep 1"}, "write command=['sleep 1']"),
        ({"env": {"A": 1}}, "env['A'] is 1; use a string"),
        ({"env": {"A": SecretRef("s", "k", namespace="other")}}, "declare that Secret in this one"),
        ({"pod_spec": {"nodeselector": {}}}, "did you mean nodeSelector?"),
        ({"pod_spec": {"hostNetwork": True}, "dns_config": PodDnsConfig()}, "acts as Default"),
        ({"user": 0}, "user is 0"),
        ({"port": 80, "name": "1st"}, "starts with a digit"),
    ],
)
def test_a_mistake_names_its_place_and_fix(project, arguments, message):
    with refused("edge/web: ", message):
        project.synth_stack(lambda stack: Workload(stack, "web", namespace="apps", image="web:1", **arguments))


def test_with_no_port_there_is_no_service(project):
    stack = project.synth_stack(lambda stack: Workload(stack, "web", namespace="apps", image="web:1"))
    assert not any("service" in address for address in addresses(stack))
    with refused("edge/web: has no Service; give it a port="):
        _ = project.built.service


def test_a_single_writer_volume_has_one_pod_at_a_time(project):
    def build(replicas):
        def add(stack):
            volumes = {"/data": Volume(stack, "data", name="data", namespace="apps", size="1Gi")}
            Workload(stack, "web", namespace="apps", image="web:1", volumes=volumes, replicas=replicas)

        return add

    deployment = released(project.synth_stack(build(1)), "release_apps_web")["Deployment/web"]
    assert deployment["spec"]["strategy"] == {"type": "Recreate"}
    with refused("replicas is 2, but edge/data is ReadWriteOnce"):
        project.synth_stack(build(2))
