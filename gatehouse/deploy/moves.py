"""The two parts of a move between stacks that one Terraform apply cannot do."""

from collections.abc import Iterable
from typing import Any

from constructs_lib.contract import RECORD_ADDRESS, ROUTES_ADDRESS, SECRET_TYPE
from gatehouse.deploy.plans import Plan
from gatehouse.owners import Record
from gatehouse.repair.state import State
from gatehouse.review.between_stacks import copies_in
from gatehouse.review.documents import at, from_json, items, mapping


def hand_over_secrets(plan: Plan, others: Iterable[Plan]) -> bool:
    """Puts the Secrets that move to a stack into its state, without their values. Returns whether there were any.

    The plan would create them, so the stack must be planned again.
    """
    records = (each for each in plan.reviewed.resources if each.imported and each.address.startswith(RECORD_ADDRESS))
    arriving = {
        address: id
        for record in records
        for address, id in Record.of((record.before or {})["metadata"][0]).resources.items()
        if address.startswith(SECRET_TYPE) and at(plan.changes, address, "actions") == ["create"]
    }
    for address, id in arriving.items():
        left = (each.changes[address] for each in others if at(each.changes, address, "actions") == ["forget"])
        State(plan.stack.terraform).take(address, id, next((change["before"] for change in left), {}))
    return bool(arriving)


def keeps_copies(plan: Plan) -> bool:
    """True if the stack serves copies of another stack's routes once this plan is applied."""
    releases = (each for each in plan.reviewed.resources if each.address.startswith(ROUTES_ADDRESS))
    return any(copies_in(each.after) for each in releases)


def only_removes_copies(plan: Plan) -> bool:
    def removes_copies(change: dict[str, Any]) -> bool:
        before, after = change["before"], change["after"]
        return bool(before) and _own(before) == _own(after) and copies_in(after).items() <= copies_in(before).items()

    return all(
        address.startswith(ROUTES_ADDRESS) and removes_copies(change) for address, change in plan.changes.items()
    )


def _own(release: dict[str, Any] | None) -> dict[str, Any]:
    return mapping(at(from_json(next(iter(items(at(release, "values"))), "")), "objects"))
