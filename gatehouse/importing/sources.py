"""The kinds of configuration that can be imported, in the order in which the program has them."""

from collections.abc import Callable, Iterable, Sequence

from constructs_lib.contract import VERSION_KEY
from gatehouse.importing.cluster import CLUSTER
from gatehouse.importing.coredns.source import dns_servers
from gatehouse.importing.documents import Document
from gatehouse.importing.headscale.source import headscale_servers
from gatehouse.importing.ingress.source import import_ingresses
from gatehouse.importing.options import Options
from gatehouse.importing.program import Program

Source = Callable[[Sequence[Document], Options, Program], Iterable[Document]]
"""Gets every document, adds what it understands to the program, and returns the documents that it used. It raises
ConfigError for input that is malformed."""

SERVERS: list[Source] = [dns_servers, headscale_servers]


def imported(documents: Sequence[Document], options: Options) -> tuple[Program, list[Document]]:
    """Returns the program, and the Kubernetes objects that no source used.

    A server in a file is always imported. One in a cluster is not if it is ours already, or if a class is named.
    """
    program = Program()
    used = set(import_ingresses(documents, options, program))
    asked_for = [each for each in documents if each.place != CLUSTER or not (options.classes or _is_ours(each))]
    used |= {document for source in SERVERS for document in source(asked_for, options, program)}
    unused = [document for document in documents if document not in used]
    for document in unused:
        if not document.kind:
            text = "a document is neither a Kubernetes object nor settings that can be imported; leave it out"
            program.add(program.leave(document.place, "document", text))
    return program, [document for document in unused if document.kind]


def _is_ours(document: Document) -> bool:
    """True for the ConfigMap of a server that Gatehouse deployed."""
    return document.kind == "ConfigMap" and any(map(VERSION_KEY.fullmatch, document.get("data") or ()))
