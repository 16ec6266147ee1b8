"""With `--spare-worker`, the last process of pytest-xdist takes only the processor time that the others leave idle."""

import psutil
from xdist.scheduler import LoadFileScheduling

LOWEST_PRIORITY = 19
# They need no cluster and have no deadline, so they can wait for a core. The longest come first.
PATIENT_FILES = tuple(
    f"tests/{name}.py"
    for name in """
    moves/test_in_code checks/test_types contract/test_at_synth review/test_meaning ingress/test_refusals test_docs
    review/test_routes ingress/test_nginx_routes ingress/test_records headscale/test_server headscale/test_routers
    review/test_base synth/test_cdk_terrain test_own_resources review/test_output review/test_everyday
    pods/test_pod_spec review/test_exposure review/test_tailnet dns/test_corefile ingress/test_route_mistakes
    headscale/test_lockout review/test_contract gateway/test_at_synth
    review/test_clusters_and_balancers dns/test_aliases ingress/test_allocator resources/test_release_services
    """.split()
)


def _is_last(worker):
    return worker["workerid"] == f"gw{worker['workercount'] - 1}"


class Scheduling(LoadFileScheduling):
    def _assign_work_unit(self, node):
        if _is_last(node.workerinput):
            waiting = [file for file in PATIENT_FILES if file in self.workqueue]
            if not waiting:
                node.shutdown()
                return
            self.workqueue.move_to_end(waiting[0], last=False)
        super()._assign_work_unit(node)


def step_back(worker):
    """Call it after collection, which every process waits for. Node has started by then."""
    if _is_last(worker):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            process.nice(LOWEST_PRIORITY)
