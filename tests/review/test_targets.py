"""A review of the code says when a stack points at another cluster or state."""

import pytest
from cdktf import S3Backend

from constructs_lib import Cluster, ClusterStack, KubernetesState
from gatehouse.review.judge import judge
from gatehouse.review.sources.code import compared
from tests.review.plans import lines_of
from tests.support.project import Project


def _s3(key, secret):
    return lambda stack: S3Backend(stack, bucket="b", key=key, sse_customer_key=secret)


STATE = "CHECK the stack may use another Terraform state"
EDITS = {
    "context": ({}, {"context": "b"}, "CHECK the stack may deploy to another cluster: context a -> b"),
    "kind": ({}, {"backend": KubernetesState("p")}, f"{STATE}: backend local -> kubernetes;"),
    "project": (
        {"backend": KubernetesState("p")},
        {"backend": KubernetesState("q")},
        f"{STATE}: name p.edge.state -> q.edge.state;",
    ),
    "key": (
        {"backend": _s3("one", "s3cr3t-1")},
        {"backend": _s3("two", "s3cr3t-2")},
        f"{STATE}: key one -> two, sse_customer_key changes;",
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_another_target_is_one_line_to_check(tmp_path, name):
    def synth(folder, context="a", backend=None):
        folder.mkdir()
        project = Project(folder)
        project.synth(lambda app: ClusterStack(app, "edge", cluster=Cluster(context=context), backend=backend))
        return project.stack_folder()

    old, new, start = EDITS[name]
    stack = compared("edge", synth(tmp_path / "a", **old), synth(tmp_path / "b", **new))
    print(found := lines_of(judge([stack], "plan")))
    (line,) = found
    assert line.startswith(start)
