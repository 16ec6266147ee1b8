"""Adds what is wrong with the records that follow a load balancer, and with those that external-dns is handed."""

from gatehouse.review.fields import count
from gatehouse.status.row import Row
from gatehouse.verify.external_dns import handed_problems
from gatehouse.verify.followed import stale_records
from gatehouse.verify.live import LiveCluster, Object


def add_records(row: Row, live: LiveCluster, service: Object) -> None:
    names = service["metadata"]["namespace"], service["metadata"]["name"]
    for server in live.stack.declared.get("dns", []):
        if (server["namespace"], server["service"]) == names:
            row.faults += [f"{problem.title}. {problem.advice}" for problem in stale_records(server, live)]
    for controller in live.stack.declared.get("ingress", []):
        records = controller.get("records")
        if (controller["namespace"], controller["name"]) == names and records and records["external_dns"]:
            row.hosts.append(f"{count(len(records['external_dns']), 'host')} at external-dns")
            problems = (problem for problem in handed_problems(controller, live) if not problem.warning)
            row.faults += [f"external-dns: {line}" for problem in problems for line in problem.details]
