"""examples/own_resources.py, in which the provider packages' resources and ours refer to each other."""

import json
import sys

from tests.contract.catalog import CHART
from tests.support.project import ROOT, released, run


def test_it_plans_and_each_side_uses_the_other(project):
    kubeconfig = project.folder / project.offline.kubeconfig
    run(sys.executable, ROOT / "examples/own_resources.py", kubeconfig, "gone", CHART, cwd=project.folder)
    stack = json.loads((project.stack_folder() / "cdk.tf.json").read_text())
    (ingress,) = released(stack, "routes_shop_public_shop").values()
    assert ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"] == "web"
    resources = stack["resource"]
    pod = resources["kubernetes_deployment_v1"]["web"]["spec"]["template"]["spec"]
    assert "kubernetes_service_v1.service_shop_dns" in json.dumps(pod["dns_config"])
    assert "kubernetes_service_v1.service_shop_dns" in json.dumps(resources["helm_release"]["chart"]["depends_on"])
    assert "kubernetes_namespace_v1.shop" in json.dumps(
        [each.get("depends_on") for each in resources["helm_release"].values()]
    )
    planned = {change["address"] for change in project.plan_json()["resource_changes"]}
    assert planned >= {"helm_release.chart", "kubernetes_deployment_v1.web", "helm_release.release_shop_dns"}
