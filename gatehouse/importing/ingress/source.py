"""Imports the Ingresses of each class, with the controller that takes them over."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.contract import SOLVER_LABEL
from constructs_lib.dns.host_name import parse_host
from constructs_lib.synth.service_ref import ServiceRef
from gatehouse.importing.documents import Document
from gatehouse.importing.ingress import certificates, together
from gatehouse.importing.ingress.classes import Classes, has_nginx_annotations
from gatehouse.importing.ingress.controller import Controller
from gatehouse.importing.ingress.manifest import Ingress, Objects, words
from gatehouse.importing.ingress.notes import Notes
from gatehouse.importing.ingress.old_controller import OldController
from gatehouse.importing.ingress.owners import Owners
from gatehouse.importing.ingress.paths import ROOT, Location
from gatehouse.importing.ingress.remainder import for_other_tools, leave_annotations, notes_of
from gatehouse.importing.ingress.route import Redirect, Route
from gatehouse.importing.ingress.routes import Entry, Host
from gatehouse.importing.ingress.writing import Writer
from gatehouse.importing.options import Options
from gatehouse.importing.program import Program


def import_ingresses(documents: Sequence[Document], options: Options, program: Program) -> Iterable[Document]:
    objects = Objects(documents, options.namespace)
    ingresses = _ingresses(objects, program)
    named = {each.class_name for each in ingresses if each.class_name}
    annotated = {each.class_name for each in ingresses if has_nginx_annotations(each)}
    by_name = Classes(objects, {}, ())
    likely = {
        name for name in named if by_name.is_nginx(name) or (by_name.is_nginx(name) is None and name in annotated)
    }
    owners = Owners(objects, likely, options.classes)
    classes = Classes(objects, old := owners.controllers, options.classes)
    by_class: dict[str, list[Ingress]] = {name: [] for name in old if classes.is_nginx(name)}
    for ingress in ingresses:
        name = classes.of(ingress, named)
        if (is_nginx := classes.is_nginx(name)) or (is_nginx is None and name in annotated):
            by_class.setdefault(name, []).append(ingress)
        elif is_nginx is None:
            text = f"{ingress} has the class {name}, which may be another controller's; pass --class to import it"
            program.add(program.leave(ingress.document.place, str(ingress), text))
        else:
            continue
        objects.used.append(ingress.document)
    if missing := [name for name in options.classes if name not in by_class]:
        found = ", ".join(sorted(named | old.keys())) or "none"
        raise ConfigError(f"--class {missing[0]}: nothing in the input has this class; its classes are: {found}")
    ids: set[str] = set()
    for name, members in sorted(by_class.items()):
        words_of_name = [word for word in re.findall("[a-z0-9]+", name.lower()) if word not in ("nginx", "ingress")]
        id = "-".join(["edge", *words_of_name * (len(by_class) > 1)])[:40].rstrip("-")
        ids.add(id := f"{id}-{len(ids) + 1}" if id in ids else id)
        controller = Controller(old.get(name) or OldController(members[0].document.place, name), id, objects, program)
        controller.takes_classless |= name in classes.defaults or not controller.old.has_flags
        for doubt in owners.doubts(name):
            controller.config.leave("its settings", doubt.text, guard=True, place=doubt.place)
        for each in (each for each in members if not each.class_name and classes.takers[1:]):
            text = f"names no class, and {' and '.join(classes.takers)} would each take it; name its class"
            controller.config.leave(str(each), text, guard=True, place=each.document.place)
        _import_class(controller, members, objects, options, program)
        program.imported["controller"] += name in old
    return objects.used


def _ingresses(objects: Objects, program: Program) -> list[Ingress]:
    """Returns them as ingress-nginx orders them, the oldest first. A file's have no age, and go by name."""
    found: dict[str, Ingress] = {}
    with Problems() as problems:
        for document in (each for each in objects.documents if each.kind == "Ingress"):
            with problems.catching():
                if document.get("metadata", "labels", SOLVER_LABEL):
                    continue
                ingress = Ingress(document, objects.namespace)
                if earlier := found.get(str(ingress)):
                    objects.used.append(earlier.document)
                    ingress.earlier = [*earlier.earlier, earlier]
                    if (earlier.annotations, earlier.document.get("spec")) != (
                        ingress.annotations,
                        document.get("spec"),
                    ):
                        text = (
                            f"{ingress} is in the input twice, and only the last is imported; check that it is the one"
                        )
                        program.add(program.leave(earlier.document.place, str(ingress), text))
                found[str(ingress)] = ingress
    return sorted(found.values(), key=lambda each: (not each.created, each.created, each.namespace, each.name))


def _import_class(
    controller: Controller, ingresses: Sequence[Ingress], objects: Objects, options: Options, program: Program
) -> None:
    notes = {each: notes_of(each, controller.old.prefix, program) for each in ingresses}
    by_host = _entries(controller, notes, options)
    hosts = {name: Host(name, entries, controller, objects) for name, entries in sorted(by_host.items())}

    @cache
    def service_at(host: str, path: str, asking: str) -> ServiceRef | None:
        return hosts[host].auth_server_at(path, asking) if host in hosts else None

    def wildcard(host: Host) -> list[Route]:
        above = hosts.get("*." + host.name.partition(".")[2])
        return above.routes if above and above is not host else []

    issued = certificates.issued_for([Entry(each, notes[each], each.rules[0]) for each in ingresses])
    for host in hosts.values():
        host.add_arguments(service_at)
    _add_www(hosts, controller, objects)
    routed = {route.notes for host in hosts.values() for route in host.routes if not route.is_redirect}
    for ingress, each in notes.items():
        _finish(ingress, each, is_published=each in routed)
    for host in hosts.values():
        together.settle_paths(host, wildcard(host))
        together.settle_redirects(host, has_tls=certificates.secret_of(host) is not None)
        certificates.add_tls(host, issued)
    for host in hosts.values():
        together.close_gaps(host, wildcard(host))
        together.mark_unguarded(host, wildcard(host))
        if wildcard(host) and all(route.path != ROOT for route in host.routes):
            program.change("A path that a host lacks goes to its wildcard, where nginx answers 404", host.name)
    routes = [route for host in hosts.values() for route in host.routes]
    _guard_wildcards(notes.values(), routes)
    _see_clients(controller, routes)
    if routes and controller.config.unread("global-auth-url"):
        controller.config.unread("global-auth-")
        controller.config.remark("No Ingress uses global-auth-url, so no route has it.")
    controller.finish()
    _say_defaults(controller, routes, program)
    Writer(controller, routes, program).write(list(notes.values()))
    program.imported.update({"Ingress": len(ingresses), "port": len(controller.ports)})


def _entries(controller: Controller, all_notes: dict[Ingress, Notes], options: Options) -> dict[str, list[Entry]]:
    by_host: dict[str, list[Entry]] = {}
    aliases: dict[str, str] = {}
    for ingress, notes in all_notes.items():
        if not (ingress.class_name or controller.takes_classless):
            notes.leave("its class", "is missing, so the old controller does not serve it; name one to import it")
            continue
        if controller.watches not in ("", ingress.namespace):
            notes.leave("its namespace", "is not the one that the old controller watches, so it is not published")
            continue
        if not any(ingress.document.get("spec", key) for key in ("rules", "defaultBackend", "backend")):
            notes.leave("its spec", "has no rule; if this is a patch, import what `kustomize build` prints")
            continue
        for rule in ingress.rules:
            with notes.trying(f"the rule for {rule.host}{rule.path}", place=ingress.document.at(*rule.keys)):
                if not (rule.host or options.host):
                    raise ConfigError("it is for every host, and a route has one; name it with --host")
                host = parse_host(rule.host or options.host)
                by_host.setdefault(host, []).append(Entry(ingress, notes, rule))
                if not rule.host:
                    notes.change("A rule with no host serves only the one from --host")
                for alias in words(notes.take("server-alias").replace(" ", ",")):
                    with notes.trying("server-alias"):
                        aliases.setdefault(parse_host(alias), host)
    for alias, host in aliases.items():
        by_host.setdefault(alias, by_host[host])
    return by_host


def _add_www(hosts: dict[str, Host], controller: Controller, objects: Objects) -> None:
    for host in list(hosts.values()):
        entry = next((each for each in host.entries if each.notes.is_on("from-to-www-redirect")), None)
        other = host.name.removeprefix("www.") if host.name.startswith("www.") else f"www.{host.name}"
        if entry and other not in hosts and not host.name.startswith("*"):
            hosts[other] = added = Host(other, [], controller, objects)
            added.entries = [entry] if any(other in names for names, _ in entry.ingress.tls) else []
            scheme = "https" if certificates.secret_of(host) else "http"
            target = Redirect(f"{scheme}://{host.name}", True, True, "from-to-www-redirect")
            rule = replace(entry.rule, path="/")
            added.routes.append(Route(entry.ingress, entry.notes, rule, other, Location(ROOT, ROOT), ROOT, target))


def _finish(ingress: Ingress, notes: Notes, *, is_published: bool) -> None:
    """Leaves over each annotation that nothing has read, or will."""
    notes.take("rewrite-target", "ssl-redirect", "force-ssl-redirect", "use-regex", "ssl-passthrough", "canary")
    notes.take("from-to-www-redirect")
    if is_published:
        leave_annotations(notes)
        return
    if names := ", ".join([*for_other_tools(notes, ingress), *notes.unread()]):
        notes.remark(f"This Ingress has no publish call of its own, so these are not used: {names}.")
        notes.change("An Ingress with no publish call of its own loses its other annotations, which a comment names")


def _guard_wildcards(ingresses: Iterable[Notes], routes: Sequence[Route]) -> None:
    """An alias that is left out, such as a regular expression, may have been a guarded name under a wildcard."""
    for notes in (each for each in ingresses if "server-alias" in each.left):
        guards = {guard for route in routes if route.notes is notes for guard in route.guards}
        for route in routes:
            if route.host.startswith("*") and not route.is_redirect and guards - route.guards:
                route.leave(f"may get the requests for an alias of {notes.subject}, which is left out", guard=True)


def _see_clients(controller: Controller, routes: Sequence[Route]) -> None:
    needing = [each for each in routes if each.arguments.keys() & {"allow", "rate_limit"}]
    if not needing:
        return
    if controller.distrusts_proxies:
        controller.config.leave(
            "allow= and rate_limit=", "would see a proxy's address; pass trusted_proxies=", guard=True
        )
    if controller.arguments.get("service_type") != "ClusterIP" and "proxy_protocol" not in controller.arguments:
        controller.arguments["keep_client_address"] = True
        controller.config.change(
            "allow= and rate_limit= see the address that connects. Behind a proxy, list it in trusted_proxies="
        )


def _say_defaults(controller: Controller, routes: Sequence[Route], program: Program) -> None:
    if not routes:
        return
    if "config" not in controller.old.maps:
        program.change(
            "The controller's settings are not in the input. By default ingress-nginx limits a body to 1M and sends "
            "HSTS, and these routes do neither. A guard in those settings is not seen, so pass its values too"
        )
    if not controller.config.peek("proxy-read-timeout"):
        program.change("A route with no timeout= waits for its app without limit, where ingress-nginx waits 60 s")
    if any(each.is_redirect or "tls" in each.arguments for each in routes) or "default_tls" in controller.arguments:
        program.change("A redirect keeps a final slash. It answers GET with 301 or 302, and the rest with 308 or 307")
