"""Reports pods: their images, parts, number and DNS settings, and whether they restart."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.challenges import is_challenge_servers
from gatehouse.review.fields import arrow, count, differences, show
from gatehouse.review.model import Body, Finding, Level
from gatehouse.review.objects import RELEASE
from gatehouse.review.pod_template import TEMPLATE, containers
from gatehouse.review.readers.helpers import workloads
from gatehouse.review.readers.pod_parts import Pod, compare, short_image
from gatehouse.review.readers.tailnet import is_headscale, version_step
from gatehouse.review.widening import image_step


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of(RELEASE):
        if all(change.get("values", "servers")) and not change.is_unknown("values"):  # the official CoreDNS chart
            yield from compare(change, *map(Pod.of_coredns_chart, change.get("values")))
    for change in workloads(changes):
        old, new = change.get(*TEMPLATE[change.kind])
        rolls = at(change.before, *TEMPLATE[change.kind]) != at(change.after, *TEMPLATE[change.kind])
        if not change.edited:
            change.reported = True
            images = ", ".join(dict.fromkeys(short_image(each.get("image")) for each in containers(old or new)))
            pods = f"{_pods(change, change.after or change.before)} of {images}"
            yield change.say(
                Level.ROUTINE if change.created else Level.CHECK, f"{'starts' if change.created else 'stops'} {pods}"
            )
            continue
        yield from _images(change, old, new)
        yield from compare(change, Pod.of_template(old), Pod.of_template(new))
        yield from _replicas(change)
        yield from _resolver(change)
        if change.replaced:
            change.reported = True
            yield change.say(Level.CHECK, f"its {change.kind} is deleted and made again: downtime")
        elif rolls and change.kind != "CronJob" and _number(change.after) != 0:
            yield replace(_restart(change), follows=True)


def _number(body: Any) -> Any:
    replicas = at(body, "spec", "replicas")
    return 1 if replicas is None else int(replicas) if str(replicas).isdecimal() else replicas


def _pods(change: Change, body: Any) -> str:
    fixed = {"DaemonSet": "a pod on each node", "CronJob": "scheduled pods", "Job": "a job"}
    return fixed.get(change.kind) or count(_number(body), "pod")


def _images(change: Change, old: Any, new: Any) -> Iterator[Finding]:
    before = {str(container.get("name")): container for container in containers(old)}
    for container in containers(new):
        if (earlier := before.pop(str(container.get("name")), None)) is not None:
            was, becomes = earlier.get("image"), container.get("image")
            for side in (earlier, container):
                change.explain(side, "image")
            if was != becomes:
                short = short_image(was) != short_image(becomes)
                text = f"image {arrow(short_image(was), short_image(becomes)) if short else arrow(was, becomes)}"
                fault = version_step(str(was), str(becomes), known=is_headscale(new, container))
                step = fault or image_step(was, becomes)
                yield change.say(Level.BLOCKED if fault else Level.CHECK if step else Level.ROUTINE, text + step)


def _replicas(change: Change) -> Iterator[Finding]:
    old, new = _number(change.old), _number(change.new)
    change.take("spec", "replicas")
    if old != new:
        yield change.say(
            Level.CHECK if new == 0 else Level.ROUTINE, f"replicas {arrow(old, new)}{': downtime' * (new == 0)}"
        )


def _resolver(change: Change) -> Iterator[Finding]:
    spec = (*TEMPLATE[change.kind], "spec")
    if all(isinstance(config, dict | None) for config in change.get(*spec, "dnsConfig")):
        old, new = map(_resolver_settings, change.take(*spec, "dnsPolicy"), change.take(*spec, "dnsConfig"))
        if said := [line for difference in differences(old, new) for line in difference.lines()]:
            yield change.say(Level.ROUTINE, "; ".join(said))


def _resolver_settings(policy: str | None, config: Body | None) -> Body:
    lists = {key: " ".join(map(show, items(value))) or value for key, value in mapping(config).items()}
    options = {str(at(option, "name")): at(option, "value") or "on" for option in items(at(config, "options"))}
    if options:
        del lists["options"]
    defaults = {} if policy == "Default" else {"ndots": "1" if policy == "None" else "5"}
    return {"DNS policy": policy or "ClusterFirst", **lists, **defaults, **options}


def _restart(change: Change) -> Finding:
    number, pods = _number(change.after), _pods(change, change.after)
    strategy = mapping(at(change.after, "spec", "strategy") or at(change.after, "spec", "updateStrategy"))
    if change.kind in ("Job", "Pod"):
        return change.say(Level.ROUTINE, f"its {change.kind} changes, and may have to be made again")
    if is_challenge_servers(change.after):
        return change.say(Level.ROUTINE, f"restarts {pods}, which only delays a challenge")
    if strategy.get("type") == "OnDelete" or change.kind == "ReplicaSet":
        return change.say(Level.ROUTINE, "no pod restarts until it is deleted")
    if change.kind == "DaemonSet" or not isinstance(number, int):
        return change.say(Level.ROUTINE, f"restarts {pods}")
    down = _unavailable(strategy, number) if change.kind == "Deployment" else 1
    if down >= number:
        return change.say(Level.CHECK, f"restarts {pods}, stopping {'it' if number == 1 else 'all'} first: downtime")
    pace = {0: "starting new ones first", 1: "one at a time"}.get(down, f"{down} at a time")
    return change.say(Level.ROUTINE, f"restarts {pods}, {pace}")


def _unavailable(strategy: Body, replicas: int) -> int:
    """How many pods a Deployment stops before their successors are ready."""
    if strategy.get("type") == "Recreate":
        return replicas
    limit = re.fullmatch(r"(\d+)(%?)", str(at(strategy, "rollingUpdate", "maxUnavailable")))
    number, percent = (int(limit[1]), limit[2]) if limit else (25, "%")
    return replicas * number // 100 if percent else number
