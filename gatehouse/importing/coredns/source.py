"""Finds the Corefiles and the zones among the documents, and writes a `CoreDns` for each server."""

from collections.abc import Iterator, Sequence
from itertools import count

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.dns.corefile.rules import zone_name
from gatehouse.importing.coredns import zones
from gatehouse.importing.coredns.files import COREFILE, ZONE_FILE, File, Neighbours, TextDocument, files_of, kind_of
from gatehouse.importing.coredns.reading import Reading
from gatehouse.importing.coredns.server import Server
from gatehouse.importing.documents import Document
from gatehouse.importing.options import Options
from gatehouse.importing.program import STACK, Program
from gatehouse.importing.python import Name, library


def dns_servers(documents: Sequence[Document], options: Options, program: Program) -> list[Document]:
    files = [file for document in documents for file in files_of(document)]
    ids = (f"dns-{number}" if number > 1 else "dns" for number in count(1))  # the old objects are named coredns
    used: set[File] = set()
    corefiles = [each for each in files if each.name == COREFILE and each.document]
    bare = [each.file for each in documents if isinstance(each, TextDocument) and each.kind == COREFILE]
    with Problems() as problems:
        # A file that another imports comes after it, and is then no server of its own.
        for file in [*corefiles, *sorted(bare, key=lambda each: "corefile" not in each.name.lower())]:
            if file not in used:
                neighbours = Neighbours(file, files, documents)
                with problems.catching():
                    _add_server(file, neighbours, next(ids), options, program)
                used |= neighbours.used
        homes = {each.document for each in used if each.document}
        rest = [each for each in files if each not in used]
        for file in (each for each in rest if each.document in homes):
            program.add(file.leave(program, 0, f"{file.name} is left out, as no Corefile that was imported reads it"))
        alone = [each for each in rest if _is_zone(each, any_config_map=not corefiles)]
        if served := list(_lone_zones(alone, files, options, program)):
            program.add(library("CoreDns")(STACK, next(ids), namespace=options.namespace, zones=served))
    homes |= {each.document for each in alone if each.document}
    return [each for each in documents if each in homes or isinstance(each, TextDocument)]


def _add_server(file: File, neighbours: Neighbours, id: str, options: Options, program: Program) -> None:
    namespace = (file.document.namespace if file.document else "") or options.namespace
    try:
        Server(Reading(file, neighbours, program), id, namespace).add()
    except ConfigError as error:
        if file.document is None:
            raise
        if file.place.line:
            raise ConfigError(*(f"{file.place}: in this ConfigMap, {each}" for each in error.problems)) from None
        # A cluster's object cannot be corrected first, and must not stop the import of the others.
        program.add(*(file.leave(program, 0, f"this server is left out: {each}") for each in error.problems))


def _is_zone(file: File, *, any_config_map: bool) -> bool:
    """A zone in a cluster's ConfigMap that no Corefile reads belongs to some other program."""
    if file.document and not (any_config_map and file.place.line):
        return False
    return bool(file.origin) or kind_of(file.name, file.text) == ZONE_FILE


def _lone_zones(alone: Sequence[File], files: Sequence[File], options: Options, program: Program) -> Iterator[Name]:
    readers = {file: Neighbours(file, files, ()) for file in alone}
    stated = {file: zones.stated_origin(file, neighbours) for file, neighbours in readers.items()}
    included = {each for file, neighbours in readers.items() for each in neighbours.used if each is not file}
    seen: dict[str, File] = {}
    for file in (each for each in alone if each not in included or included >= {*alone}):
        origin = stated[file] or (zone_name(options.origin) if options.origin else zones.origin_in_name(file))
        if origin is None:
            raise ConfigError(f"{file.place}: {file.name} does not say which zone it is; pass --origin")
        if not (stated[file] or options.origin):
            program.change(f"{file.name} is taken for the zone {origin} by its name; if it is not, pass --origin.")
        if seen.setdefault(origin, file) is not file:
            raise ConfigError(f"{seen[origin].place} and {file.place} are both the zone {origin}; import one of them")
        yield zones.add_zone(program, file, origin, readers[file])
