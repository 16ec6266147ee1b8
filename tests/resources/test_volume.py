from constructs import Construct

from constructs_lib import Volume, Workload
from tests.support.live import IDLE, eventually
from tests.support.project import refused


def test_data_outlives_a_rename_a_destroy_and_goes_only_when_told(live, project, namespace):
    def build(id, *, retain=True):
        def add(stack):
            volume = Volume(
                Construct(stack, f"{id}-group"), id, name="data", namespace=namespace, size="1Gi", retain=retain
            )
            Workload(stack, id, namespace=namespace, image="busybox", command=IDLE, volumes={"/data": volume})

        return add

    project.deploy(build("first"), live.cluster)
    live.exec(namespace, "deploy/first", "sh", "-c", "echo precious > /data/file")
    project.deploy(build("second"), live.cluster)
    assert live.exec(namespace, "deploy/second", "cat", "/data/file") == "precious\n"

    project.destroy()
    assert live.get(namespace, "deploy", "second") is None
    project.deploy(build("third", retain=False), live.cluster)
    assert live.exec(namespace, "deploy/third", "cat", "/data/file") == "precious\n"

    project.destroy()
    eventually(lambda: live.get(namespace, "pvc", "data") is None)


def test_another_name_leaves_the_old_claim_in_place(live, project, namespace):
    def build(name):
        return lambda stack: Volume(stack, "data", name=name, namespace=namespace, size="1Gi")

    project.deploy(build("old"), live.cluster)
    project.deploy(build("new"), live.cluster)
    assert {claim["metadata"]["name"] for claim in live.get(namespace, "pvc")["items"]} == {"old", "new"}


def test_mistakes_are_listed_together(project):
    with refused("name is required", "size is '1'", "access_mode is 'RWX'", "retain is 'no'"):
        project.synth_stack(
            lambda s: Volume(s, "x", name=None, namespace="a", size="1", access_mode="RWX", retain="no")
        )
