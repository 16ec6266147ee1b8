"""Terraform's own plan stays short enough to read beside a review."""

import json

from constructs_lib import IngressController, ServiceRef
from tests.support.project import run


def test_one_more_port_does_not_print_the_routers_source(project):
    def write(*ports):
        """Puts the release's values into a resource that needs no provider. Terraform prints any list alike."""

        def build(stack):
            public = IngressController(stack, "public", namespace="edge")
            for port in ports:
                public.expose(ServiceRef("ssh", "git", [22]), port=port)

        values = project.synth_stack(build)["resource"]["helm_release"]["release_edge_public"]["values"]
        config = {
            "locals": {"v": values},
            "resource": {"terraform_data": {"x": {"triggers_replace": "${tolist(local.v)}"}}},
        }
        (project.stack_folder() / "cdk.tf.json").write_text(json.dumps(config))

    def terraform(*arguments):
        state = f"-state={project.folder / 'state.json'}"
        return run("terraform", *arguments, state, "-no-color", cwd=project.stack_folder()).stdout

    write(31022)
    assert "def " in terraform("apply", "-auto-approve")
    write(31022, 31023)
    plan = terraform("plan")
    assert "31023-tcp" in plan
    assert "def " not in plan
