from collections import defaultdict
from types import SimpleNamespace

from tests.support.project import ROOT
from tests.support.spare_worker import PATIENT_FILES, Scheduling


class Worker:
    shutting_down = False

    def __init__(self, number):
        self.gateway = SimpleNamespace(id=f"gw{number}")
        self.workerinput = {"workerid": self.gateway.id, "workercount": 2}
        self.waiting = []

    def send_runtest_some(self, indexes):
        self.waiting += indexes

    def shutdown(self):
        self.shutting_down = True


def test_the_spare_worker_runs_only_patient_files_and_every_test_runs_once():
    files = ["tests/a.py", "tests/b.py", *PATIENT_FILES[:2], "tests/c.py"]
    tests = [f"{file}::test_{number}" for file in files for number in range(4)]
    config = SimpleNamespace(getvalue=lambda _: ["2*popen"], option=SimpleNamespace(loadscopereorder=False))
    scheduling, workers, ran = Scheduling(config), [Worker(0), Worker(1)], defaultdict(list)
    for worker in workers:
        scheduling.add_node(worker)
        scheduling.add_node_collection(worker, tests)
    scheduling.schedule()
    while busy := [worker for worker in workers if worker.waiting]:
        for worker in busy:
            ran[worker].append(tests[index := worker.waiting.pop(0)])
            scheduling.mark_test_complete(worker, index)
    assert [ran[worker] for worker in workers] == [tests[:8] + tests[16:], tests[8:16]]
    assert all(worker.shutting_down for worker in workers)


def test_each_patient_file_exists():
    assert [file for file in PATIENT_FILES if not (ROOT / file).is_file()] == []
