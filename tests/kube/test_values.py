"""The values that need no cdktf."""

import sys

import pytest

from constructs_lib import Chart, Cluster, ConfigError, Image, Resources, SecretRef, ServicePort, ServiceRef
from tests.support.project import refused, run

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("reference", "image_name", "full_name", "tag", "digest"),
    [
        ("nginx", "library/nginx", "docker.io/library/nginx", None, None),
        ("coredns/coredns:1.11.1", "coredns/coredns", "docker.io/coredns/coredns", "1.11.1", None),
        ("localhost/app", "app", "localhost/app", None, None),
        ("host:5000/app", "app", "host:5000/app", None, None),
        ("[::1]:5000/a/b/c:v1", "a/b/c", "[::1]:5000/a/b/c", "v1", None),
        (f"r.example/team/app:1.2@{DIGEST}", "team/app", "r.example/team/app", "1.2", DIGEST),
        (f"app@{DIGEST}", "library/app", "docker.io/library/app", None, DIGEST),
    ],
)
def test_an_image_is_read_as_a_runtime_reads_it(reference, image_name, full_name, tag, digest):
    image = Image.parse(reference)
    assert (image.image_name, image.full_name, image.tag, image.digest) == (image_name, full_name, tag, digest)
    assert Image.parse(str(image)) == image


@pytest.mark.parametrize(
    "reference", ["", "Nginx", "app:", "app:a b", "app@sha256:12", "https://r.example/app", "/app", "a//b", "app\n", 7]
)
def test_a_bad_image_is_refused(reference):
    with refused("image "):
        Image.parse(reference)


@pytest.mark.parametrize(
    ("wanted", "runs"),
    [
        ("busybox:1.37", "local.test/bb:1.37"),
        ("team/app:1", "local.test/one:9"),
        ("team/app:2", "mirror.test/cache/team/app:2"),
        (f"r.example/app@{DIGEST}", f"mirror.test/cache/app@{DIGEST}"),
    ],
)
def test_a_cluster_replaces_images_before_it_mirrors_them(wanted, runs):
    replacements = {"busybox": "local.test/bb", "team/app:1": "local.test/one:9"}
    cluster = Cluster(context="c", image_mirror="mirror.test/cache/", image_replacements=replacements)
    assert str(cluster.image(wanted)) == runs


def test_a_cluster_lists_all_its_mistakes():
    with refused("context is ''", "domain 'Bad_'", "node_port_range is (9, 1)", "its name is 'UPPER'"):
        Cluster(context="", domain="Bad_", node_port_range=(9, 1), image_replacements={"UPPER": "a"})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Chart.repository("https://c.example", "app", "^1.2"), "pin an exact one"),
        (lambda: Chart.repository("c.example", "app", "1.2.3"), "must start with https://"),
        (lambda: Chart.repository("https://c.example", "repo/app", "1.2.3"), "give the name alone"),
        (lambda: Chart.oci("oci://r.example/app:1.2.3", "1.2.3"), "give the version as the second argument"),
        (lambda: Chart.folder("/nowhere"), "there is no Chart.yaml in /nowhere"),
        (lambda: Resources(memory="128m"), "write a size of at least 1Mi"),
        (lambda: Resources(cpu="2", cpu_limit="500m"), "cpu is 2, above cpu_limit 500m"),
        (lambda: ServicePort(70000), "use a whole number from 1 to 65535"),
        (lambda: ServicePort(53, "udp"), "use one of TCP, UDP"),
        (lambda: ServiceRef("web", "apps", 80), "write ports=[80]"),
        (lambda: ServiceRef("web", "apps", []), "ports is empty"),
        (lambda: SecretRef("db", "a/b"), "key 'a/b' is not allowed"),
    ],
)
def test_a_mistake_names_its_fix(make, message):
    with refused(message):
        make()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Chart.repository("https://me:hunter2@c.example", "app", "1.2.3"),
        lambda: Chart.oci("oci://me:hunter2@r.example/app", "1.2.3"),
        lambda: Chart.oci("oci://me:hunter2@r.example", "1.2.3"),
    ],
)
def test_a_password_in_a_chart_address_is_refused_and_not_repeated(make):
    with pytest.raises(ConfigError) as refusal:
        make()
    assert "hunter2" not in str(refusal.value)


def test_values_and_the_command_do_not_import_cdktf():
    names = "Chart, Cluster, ConfigError, Image, PodDnsConfig, SecretRef, ServiceRef, Zone"
    program = f"import sys, gatehouse.cli, gatehouse.embedded; from constructs_lib import {names}; print(*sys.modules)"
    assert not {"cdktf", "jsii"} & set(run(sys.executable, "-c", program).stdout.split())
