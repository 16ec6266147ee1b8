import gc
import os
import re
import sys
import zlib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gatehouse.cluster import EmbeddedCluster
from gatehouse.tools import Tools
from tests.support import spare_worker
from tests.support.live import Live
from tests.support.project import Project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).parent.parent.parent / "shared"

# Before any test imports cdktf, which starts whichever Node is on PATH.
os.environ["GATEHOUSE_TOOLS"] = str(Tools.find().root)
for name in os.environ.keys() - Tools.find().environment().keys():
    del os.environ[name]
os.environ.update(Tools.find().environment())
os.environ.pop("GATEHOUSE_ENV", None)
# The tests are bound by processor time. Without these, every Python process would compile its imports again, and
# Terraform, its providers and kubectl would collect garbage and spin on a core that another test needs.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ.update(GOGC="400", GOMAXPROCS="1")
# Terraform starts its providers eight times in one plan, and would make P-521 keys for each one's private socket.
os.environ["TF_DISABLE_PLUGIN_TLS"] = "1"
# Unless told not to, the providers write trace logs, which Terraform parses and discards.
if "TF_LOG" not in os.environ:
    LOGGERS = "SDK SDK_PROTO SDK_FRAMEWORK SDK_HELPER_SCHEMA SDK_MUX PROVIDER_HELM PROVIDER_KUBERNETES"
    os.environ.update({f"TF_LOG_{logger}": "off" for logger in LOGGERS.split()})
os.environ["NODE_COMPILE_CACHE"] = str(Tools.find().cache / "node")
os.environ["JSII_NODE"] = str(Path(__file__).parent / "support/jsii_node.sh")
gc.set_threshold(100_000)

# Files that take minutes start first, so that none of them is left to run alone at the end.
SLOW_FILES = (
    "install",
    "on_a_cluster",
    "faults",
    "real_plans",
    "deployed_edge",
    "changes",
    "signing",
    "upgrade",
    "scale",
    "teams",
    "embedded",
    "deploy",
)


ON_A_CLUSTER = pytest.StashKey[set[Path]]()
RUNNING = pytest.StashKey[EmbeddedCluster]()


def pytest_addoption(parser):
    parser.addoption("--spare-worker", action="store_true", help="give the last of the -n processes only idle time")


def pytest_xdist_make_scheduler(config, log):
    return spare_worker.Scheduling(config, log) if config.getoption("spare_worker") else None


def pytest_collection_finish(session):
    if session.config.getoption("spare_worker") and hasattr(session.config, "workerinput"):
        spare_worker.step_back(session.config.workerinput)


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "live" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
    slow = {f"test_{name}.py": rank for rank, name in enumerate(SLOW_FILES)}
    on_a_cluster = config.stash[ON_A_CLUSTER] = {item.path for item in items if item.get_closest_marker("cluster")}
    patient = {config.rootpath / file: rank for rank, file in enumerate(spare_worker.PATIENT_FILES)}
    items.sort(
        key=lambda item: (
            item.path not in on_a_cluster,
            patient.get(item.path, -1),
            slow.get(item.path.name, len(slow)),
        )
    )


@pytest.fixture(scope="module", autouse=True)
def _cluster_only_while_needed(request):
    """Stops the cluster once the files that use it are done, as even an idle one takes processor time."""
    if embedded := request.config.stash.get(RUNNING, None):
        if request.path not in request.config.stash[ON_A_CLUSTER]:
            embedded.down()
        elif not embedded.kubeconfig.exists():  # the files came in another order
            embedded.up()


@pytest.fixture(scope="session")
def live(request, tmp_path_factory):
    """One embedded cluster for the whole run, apart from the one that `make deploy` uses."""
    embedded = EmbeddedCluster(tmp_path_factory.mktemp("cluster"))
    try:
        embedded.up()
        if embedded.control_plane_only:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(embedded.no_node_notice)
        request.config.stash[RUNNING] = embedded
        yield Live(embedded)
    finally:
        embedded.down()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def namespace(request, live):
    """A namespace name of the test's own. Its pods are stopped afterwards, as all tests share two cores."""
    name = (
        re.sub(r"[^a-z0-9]+", "-", request.node.name.lower())[5:45].strip("-")
        + f"-{zlib.crc32(request.node.name.encode()) % 1000}"
    )
    yield name
    live.kubectl("delete", "namespace", name, "--wait=false", "--ignore-not-found")


def _public(name):
    folder = SHARED / "public" / name
    if not folder.is_dir():
        pytest.skip(f"the public {name} files are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def public_zones():
    return _public("zones")


@pytest.fixture(scope="session")
def public_crds():
    return _public("crds")


@pytest.fixture(scope="session")
def public_headscale():
    return _public("headscale")


@pytest.fixture(scope="session")
def public_charts():
    return _public("charts")


@pytest.fixture(scope="session")
def public_corefiles():
    return _public("corefiles")


@pytest.fixture(scope="session")
def coredns_chart():
    if not (folder := os.environ.get("GATEHOUSE_COREDNS_CHART")):
        pytest.skip("GATEHOUSE_COREDNS_CHART does not name a folder with the official CoreDNS chart 1.46.2")
    return Path(folder)
