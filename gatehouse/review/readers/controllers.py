"""Reports the settings and the router of an IngressController."""

from collections import defaultdict
from collections.abc import Iterator

from constructs_lib.contract import ROUTER_PROGRAM
from constructs_lib.routing.traefik import OWN_CONTROLLER, STOCK_CONTROLLER
from gatehouse.review.change import Change, Changes
from gatehouse.review.clauses import Clause, check, findings
from gatehouse.review.documents import at
from gatehouse.review.edge.controller import STATIC, is_controllers_service, is_nginx_release, is_traefiks
from gatehouse.review.edge.router import gains_router, is_program, router_in
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import RELEASE
from gatehouse.review.readers import nginx_settings, traefik_settings
from gatehouse.review.readers.charts import CHART_RESTARTS
from gatehouse.review.readers.controller_words import METRICS, take_scraping
from gatehouse.review.readers.pod_parts import short_image

_OTHER_TRAEFIKS = {
    (STOCK_CONTROLLER, OWN_CONTROLLER): "no longer serves",
    (OWN_CONTROLLER, STOCK_CONTROLLER): "now also serves",
}


def read(changes: Changes) -> Iterator[Finding]:
    clauses: dict[str, list[Clause]] = defaultdict(list)
    for change in changes.of("ConfigMap"):
        if is_traefiks(change.after) and at(change.new, *STATIC):
            clauses[change.subject] += traefik_settings.compare(change)
    for change in changes.of(RELEASE):
        if is_nginx_release(change.name, change.after) and not change.is_unknown("values"):
            for_new_pods = list(nginx_settings.compare(change))
            clauses[change.subject] += [*for_new_pods, *nginx_settings.compare_config(change)]
            if for_new_pods and change.edited:
                yield Finding(Level.ROUTINE, change.subject, CHART_RESTARTS, follows=True)
    for change in changes.of("Service"):
        if is_controllers_service(change.name, change.after):
            clauses[change.subject] += _client_address(change)
    for subject, said in clauses.items():
        yield from findings(subject, said)
    for change in changes.of("Deployment"):
        if change.edited and is_traefiks(change.after):
            yield from _pods(change, clauses[change.subject])
    yield from _programs(changes)
    yield from _classes(changes)


def _classes(changes: Changes) -> Iterator[Finding]:
    for change in changes.of("IngressClass"):
        old, new = map(str, change.get("spec", "controller"))
        if is_traefiks(change.after) and (said := _OTHER_TRAEFIKS.get((old, new))):
            change.take("spec", "controller")
            text = f"another Traefik in the cluster, such as that of k3s, {said} the routes of this ingress class"
            yield change.say(Level.CHECK, text)


def _pods(change: Change, said: list[Clause]) -> Iterator[Finding]:
    if any(clause.text in (METRICS.on, METRICS.off) for clause in said):
        take_scraping(change, "spec", "template", "metadata", "annotations")
    if gains_router(change.before, change.after):
        image = short_image(at(router_in(change.after), "image"))
        yield change.say(
            Level.ROUTINE, f"its pods gain the router, a sidecar for guarded routes that needs the image {image}"
        )


def _programs(changes: Changes) -> Iterator[Finding]:
    with_pods = {change.subject + ROUTER_PROGRAM for change in changes.of("Deployment")}
    for change in changes.of("ConfigMap"):
        if is_program(change.name, change.after or change.before):
            old, new = change.take("data")
            change.reported = not change.edited and change.subject in with_pods
            if change.edited and old != new:
                subject = change.subject.removesuffix(ROUTER_PROGRAM)
                yield Finding(Level.ROUTINE, subject, "its router gets another version of Gatehouse's program")


def _client_address(change: Change) -> Iterator[Clause]:
    old, new = (policy == "Local" for policy in change.get("spec", "externalTrafficPolicy"))
    if old != new:
        change.take("spec", "externalTrafficPolicy")
        keeps = "keeps each client's address, so only a node that runs one of its pods answers"
        yield check(keeps if new else "no longer keeps each client's address", change.edited)
