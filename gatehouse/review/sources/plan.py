"""Reads what `terraform show -json` and `tofu show -json` print for a plan."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from constructs_lib.checks.memory import collector_paused
from gatehouse.errors import CommandError
from gatehouse.review.documents import at
from gatehouse.review.model import ACTION, AT_APPLY, LEFT_OVER, Body, Resource, Stack
from gatehouse.review.secrets import leaves, marked, masked
from gatehouse.review.sources.plan_size import has_more_containers

MAX_BYTES = 2**28
MAX_CONTAINERS = 10_000_000
MAX_COMPARED_VALUES = 5_000_000  # the review makes several copies of these
MAX_DEPTH = 150  # a CRD in a manifest has about 50 levels
_CONTAINERS = (dict, list)
_MARKED_BY = {
    "values": "sensitive_values",
    "before": "before_sensitive",
    "after": "after_sensitive",
    "value": "sensitive",
    "config_values": "config_sensitive",
}
_MASKS = ("sensitive_values", "before_sensitive", "after_sensitive", "after_unknown")  # they hold only booleans
_REMAKE = "run `terraform plan -out=plan.bin`, then `terraform show -json plan.bin > plan.json`"


def read_files(paths: list[Path]) -> list[Stack]:
    """Reads one stack from each file. It is named after the file, or after the folder if the file is called plan."""
    stacks = []
    for path in paths:
        try:
            with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise CommandError(f"cannot read {path}: {error.strerror}; correct the path") from None
        name = re.sub(r"([-._]?(tf)?plan)?(\.json)?$", "", path.name).strip("-") or path.absolute().parent.name
        stacks.append(read_plan("plan" if str(path) == "-" else name, content, str(path)))
    if len({stack.name for stack in stacks}) < len(stacks):
        for stack, path in zip(stacks, paths, strict=True):
            stack.name = str(path)
    return stacks


def read_plan(name: str, content: bytes, place: str) -> Stack:
    plan = _document(content, place)
    try:
        if _has_too_much_to_compare(plan):
            raise CommandError(
                f"{place} has more than {MAX_COMPARED_VALUES:,} values to compare; plan the stack in parts"
            )
        stack = Stack(name, list(_resources(plan)), set(_secrets(plan)))
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise CommandError(f"{place} is not laid out as a plan; {_REMAKE}") from None
    if plan.get("errored"):
        stack.error = "Terraform failed while it made this plan, so it is incomplete; correct that, and plan again"
    elif plan.get("complete") is False or plan.get("deferred_changes"):
        stack.caution = "the plan is partial, as with -target: what it leaves out is not reviewed"
    return stack


def _document(content: bytes, place: str) -> Body:
    if len(content) > MAX_BYTES:
        raise CommandError(f"{place} is larger than {MAX_BYTES >> 20} MiB; plan the stack in parts")
    if content.startswith(b"PK\x03\x04"):
        raise CommandError(f"{place} is a binary plan; run `terraform show -json {place} > plan.json` in its folder")
    if has_more_containers(content, MAX_CONTAINERS):
        raise CommandError(f"{place} has more than {MAX_CONTAINERS:,} objects and lists; plan the stack in parts")
    try:
        with collector_paused():
            plan = json.loads(content)
    except RecursionError:
        raise CommandError(f"{place} is nested too deeply for a plan; {_REMAKE}") from None
    except ValueError as error:
        if content.lstrip().startswith(b'{"@level"'):
            raise CommandError(f"{place} is the log of `terraform plan -json`; {_REMAKE}") from None
        if getattr(error, "msg", "") == "Extra data":
            raise CommandError(f"{place} has more after its plan; keep one plan, and nothing else, in a file") from None
        cause = "is cut off or damaged" if content.lstrip()[:1] in (b"{", b"") else "is not JSON"
        raise CommandError(f"{place} {cause}; {_REMAKE}") from None
    level = _filled([plan])
    for _ in range(MAX_DEPTH - 1):
        level = _below(level)
    if level:
        raise CommandError(f"{place} is nested too deeply for a plan, past {MAX_DEPTH} levels; {_REMAKE}")
    if not isinstance(plan, dict) or "format_version" not in plan:
        raise CommandError(f"{place} is JSON, but not a plan; {_REMAKE}")
    if not re.fullmatch(r"1\.\d+|0\.2", str(plan["format_version"])):
        version = re.sub(r"[^\w.]", "", str(plan["format_version"]))[:20]
        raise CommandError(
            f"{place} has the plan format {version}, and this reads 1.x; "
            "run `terraform show -json` of Terraform or OpenTofu 1.x, or upgrade Gatehouse"
        )
    if not plan.keys() & {"planned_values", "resource_changes"}:
        raise CommandError(f"{place} is a state, not a plan; {_REMAKE}")
    return plan


def _filled(values: Iterable[Any]) -> list[Any]:
    """Returns the objects and lists that have a member. Most of a large plan's values are not among them."""
    return [value for value in values if value and type(value) in _CONTAINERS]


def _below(level: list[Any]) -> list[Any]:
    return _filled(member for each in level for member in (each.values() if type(each) is dict else each))


def _has_too_much_to_compare(plan: Body) -> bool:
    managed = (entry["change"] for entry in plan.get("resource_changes") or () if entry.get("mode") != "data")
    changes = (*managed, *(plan.get("output_changes") or {}).values())
    level, count = _filled(change.get(side) for change in changes for side in ("before", "after")), 0
    while level and (count := count + sum(map(len, level))) <= MAX_COMPARED_VALUES:
        level = _below(level)
    return count > MAX_COMPARED_VALUES


def _resources(plan: Body) -> Iterator[Resource]:
    for entry in plan.get("resource_changes") or ():
        if entry.get("mode") != "data":
            address = entry["address"] + (LEFT_OVER if entry.get("deposed") else "")
            yield _resource(address, entry["type"], entry["change"])
    for action in plan.get("action_invocations") or ():
        change = {"after": action.get("config_values"), "after_sensitive": action.get("config_sensitive")}
        yield _resource(action["address"], ACTION, {**change, "actions": ["create"]})
    for name, change in (plan.get("output_changes") or {}).items():
        sides = {side: {"value": value} for side, value in change.items() if side.startswith(("before", "after"))}
        yield _resource(f"output.{name}", "output", {**change, **sides})


def _resource(address: str, kind: str, change: Body) -> Resource:
    actions = set(change["actions"])
    masks = (change.get("before_sensitive"), change.get("after_sensitive"))
    before, after = masked(change.get("before"), change.get("after"), masks)
    after = _with_unknowns(after, change.get("after_unknown"))
    # Our releases have this setting once they are applied, so one without it was imported by an earlier command.
    unapplied = at(after, "set_wo_revision") and not at(before, "set_wo_revision") and not at(before, "values")
    if ("importing" in change or unapplied) and kind == "helm_release" and (values := at(before, "metadata", "values")):
        before = {**before, "values": [values]}  # an import fills in only what the provider computes
    if actions == {"no-op"}:
        after = before
    return Resource(
        str(address),
        str(kind),
        None if actions == {"create"} else {**(before or {})},
        None if actions <= {"delete", "forget"} else {**(after or {})},
        replaced=actions >= {"delete", "create"},
        forgotten="forget" in actions,
        imported="importing" in change,
    )


def _with_unknowns(value: Any, unknown: Any) -> Any:
    if unknown is True:
        return AT_APPLY
    if isinstance(unknown, dict) and unknown and isinstance(value, dict | None):
        known = value or {}
        return known | {key: _with_unknowns(known.get(key), mask) for key, mask in unknown.items()}
    if isinstance(unknown, list) and isinstance(value, list):
        return [_with_unknowns(member, mask) for member, mask in zip_longest(value, unknown)]
    return value


def _secrets(plan: Body) -> Iterator[str]:
    declared = ((plan.get("configuration") or {}).get("root_module") or {}).get("variables") or {}
    for name, variable in declared.items():
        if variable.get("sensitive"):
            yield from leaves([variable.get("default"), (plan.get("variables") or {}).get(name)])
    pending = [part for name, part in plan.items() if name != "configuration"]
    while pending:
        if isinstance(part := pending.pop(), dict):
            for field, mask in _MARKED_BY.items():
                if mask in part:
                    yield from marked(part.get(field), part[mask])
            pending += _filled(
                member for name, member in part.items() if _MARKED_BY.get(name) not in part and name not in _MASKS
            )
        elif isinstance(part, list):
            pending += _filled(part)
