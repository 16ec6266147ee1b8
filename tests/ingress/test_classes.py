"""A Traefik controller's class is its own. test_real_routes.py shows that beside a real stock Traefik."""

import json
from datetime import UTC, datetime

from constructs_lib import IngressController, ServiceRef
from constructs_lib.routing.traefik import CLASSES_PORT, NEXT_CONTROLLER, OWN_CONTROLLER, STOCK_CONTROLLER
from gatehouse.project import declared_stack
from gatehouse.verify.contents import undeployed
from gatehouse.verify.declared import declared_resources
from gatehouse.verify.releases import Revision
from tests.support.project import released


def test_only_a_controller_that_asks_for_it_shares_its_class_and_is_warned(project):
    def build(stack):
        IngressController(stack, "own", namespace="edge")
        IngressController(stack, "shared", namespace="edge", controller_value=STOCK_CONTROLLER)

    stack = project.synth_stack(build)
    for name, value in (("own", OWN_CONTROLLER), ("shared", STOCK_CONTROLLER)):
        assert released(stack, f"release_edge_{name}")[f"IngressClass/{name}"]["spec"] == {"controller": value}
    assert sum("also serves this controller's routes" in warning for warning in project.warnings) == 1


def test_verify_takes_the_revision_that_replaced_the_class_for_the_code(project):
    project.synth_stack(lambda stack: IngressController(stack, "public", namespace="edge"))
    resources = declared_resources(declared_stack(project.stack_folder()))
    (release,) = (each for each in resources if each.subject == "edge/public-traefik")
    (declared,) = (body for body in release.manifests if body["kind"] == "IngressClass")

    def differences(next_controller):
        def written(controller, **more):
            metadata = {**declared["metadata"], "annotations": {NEXT_CONTROLLER: next_controller, **more}}
            return json.dumps({**declared, "metadata": metadata, "spec": {"controller": controller}})

        objects = [written(STOCK_CONTROLLER) if body == declared else json.dumps(body) for body in release.manifests]
        events = {"pre-rollback": STOCK_CONTROLLER, "post-upgrade": next_controller}
        hooks = [{"manifest": written(value, **{"helm.sh/hook": event})} for event, value in events.items()]
        return undeployed(release, Revision({"manifest": "\n---\n".join(objects), "hooks": hooks}, datetime.now(UTC)))

    assert differences(OWN_CONTROLLER) == []
    assert differences("example.test/other") != []


def test_the_router_leaves_its_usual_port_to_an_exposed_one(project):
    def build(stack):
        controller = IngressController(stack, "public", namespace="edge", service_type="LoadBalancer")
        controller.expose(ServiceRef("ssh", "git", [22]), port=CLASSES_PORT)

    files = released(project.synth_stack(build), "release_edge_public")["ConfigMap/public"]["data"]
    endpoint = json.loads(files["traefik.yaml"])["providers"]["kubernetesIngress"]["endpoint"]
    assert endpoint == f"http://127.0.0.1:{json.loads(files['router.json'])['classes_port']}"
    assert endpoint.endswith(f":{CLASSES_PORT + 1}")
