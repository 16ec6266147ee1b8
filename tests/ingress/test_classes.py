"""A Traefik controller's class is its own. test_real_routes.py shows that beside a real stock Traefik."""

import json

from constructs_lib import IngressController, ServiceRef
from constructs_lib.routing.traefik import CLASSES_PORT, OWN_CONTROLLER, STOCK_CONTROLLER
from tests.support.project import released


def test_only_a_controller_that_asks_for_it_shares_its_class_and_is_warned(project):
    def build(stack):
        IngressController(stack, "own", namespace="edge")
        IngressController(stack, "shared", namespace="edge", controller_value=STOCK_CONTROLLER)

    stack = project.synth_stack(build)
    for name, value in (("own", OWN_CONTROLLER), ("shared", STOCK_CONTROLLER)):
        assert released(stack, f"release_edge_{name}")[f"IngressClass/{name}"]["spec"] == {"controller": value}
    assert sum("also serves this controller's routes" in warning for warning in project.warnings) == 1


def test_the_router_leaves_its_usual_port_to_an_exposed_one(project):
    def build(stack):
        controller = IngressController(stack, "public", namespace="edge", service_type="LoadBalancer")
        controller.expose(ServiceRef("ssh", "git", [22]), port=CLASSES_PORT)

    files = released(project.synth_stack(build), "release_edge_public")["ConfigMap/public"]["data"]
    endpoint = json.loads(files["traefik.yaml"])["providers"]["kubernetesIngress"]["endpoint"]
    assert endpoint == f"http://127.0.0.1:{json.loads(files['router.json'])['classes_port']}"
    assert endpoint.endswith(f":{CLASSES_PORT + 1}")
