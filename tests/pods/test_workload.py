import pytest

from constructs_lib import PodDnsConfig, Secret, SecretRef, Volume, Workload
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
        ({"env": [{"name": "A", "value": "b"}]}, "env is a list; pass a dict"),
        ({"volumes": ["data"]}, "volumes is a list; pass a dict"),
        ({"resources": {"cpu": "1"}}, "pass a Resources"),
        ({"args": None}, "write args=[]"),
        ({"user": 0}, "user is 0"),
        ({"port": 80, "name": "1st"}, "starts with a digit"),
    ],
)
def test_a_mistake_names_its_place_and_fix(project, arguments, message):
    with refused("edge/web: ", message):
        project.synth_stack(lambda stack: Workload(stack, "web", namespace="apps", image="web:1", **arguments))


def test_a_security_context_of_the_users_is_merged_and_never_lets_the_pod_be_root(project):
    settings = {"image": "web:1", "user": 1234, "pod_spec": {"securityContext": {"fsGroup": 2000}}}
    stack = project.synth_stack(lambda stack: Workload(stack, "web", namespace="apps", **settings))
    context = released(stack, "release_apps_web")["Deployment/web"]["spec"]["template"]["spec"]["securityContext"]
    assert (context["fsGroup"], context["runAsUser"], context["runAsNonRoot"]) == (2000, 1234, True)


def test_a_secrets_key_must_exist_and_cannot_be_part_of_a_text(project):
    def build(stack):
        Workload(stack, "web", namespace="apps", image="web:1", env={"A": SecretRef("db", "typo")})
        Secret(stack, "db", namespace="apps", keys=["password"])

    with refused("edge/web: edge/db: has no key 'typo'; use one of password"):
        project.synth_stack(build)
    with refused("cannot be part of a text"):
        f"postgres://user:{SecretRef('db', 'password')}@host"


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
