"""Looks names up in the zones of one server, as a resolver would find them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

import dns.exception
import dns.name
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.dns.zones.node import Node, Nodes
from constructs_lib.dns.zones.node import data_of as data_of
from constructs_lib.dns.zones.record import targets

_Labels = tuple[bytes, ...]  # these hash and slice many times faster than a Name

_NS, _DNAME, _CNAME = ((kind, RdataType.NONE) for kind in (RdataType.NS, RdataType.DNAME, RdataType.CNAME))


class _Zone(Protocol):
    apex: Name

    @property
    def _nodes(self) -> Nodes: ...


class View:
    """`elsewhere` has the domains that the server answers in another way, even inside a zone."""

    def __init__(self, zones: Iterable[_Zone], elsewhere: Iterable[str] = ()) -> None:
        self._zones: dict[_Labels, Nodes | None] = {}
        for domain in elsewhere:
            with suppress(dns.exception.DNSException):  # a Corefile may name a block in ways that no query matches
                self._zones[_labels(dns.name.from_text(domain))] = None
        self._zones.update((_labels(zone.apex), zone._nodes) for zone in zones)
        self._trees: dict[_Labels, dict[_Labels, Node]] = {}
        self._ends: dict[int, Node | None] = {}  # by the id of a node that has a CNAME
        self._circular: set[int] = set()

    def find(self, name: Name) -> Node | None:
        """Returns the records that answer for a name, which may be a wildcard's. None if another server has them."""
        labels = _labels(name)
        apex = next((labels[start:] for start in range(len(labels)) if labels[start:] in self._zones), None)
        if apex is None or (tree := self._tree(apex)) is None:
            return None
        node = tree[apex]
        for depth in range(len(apex) + 1, len(labels) + 1):
            if _DNAME in node:
                return None
            if labels[-depth:] not in tree:
                return tree.get((b"*", *labels[1 - depth :]), {})  # RFC 4592, section 3.3.1
            if _NS in (node := tree[labels[-depth:]]):
                return None
        return node

    def follow(self, name: Name) -> Node | None:
        """Returns the records at the end of a name's CNAMEs. None if that is elsewhere, a token, or a circle."""
        node, passed, circular = self.find(name), set[int](), False
        while node and _CNAME in node:
            if id(node) in passed or id(node) in self._ends:
                circular = id(node) in passed or id(node) in self._circular
                node = self._ends.get(id(node))
                break
            passed.add(id(node))
            (data,) = data_of(node, RdataType.CNAME)
            node = None if isinstance(data, str) else self.find(targets(data)["target"])
        self._ends.update(dict.fromkeys(passed, node))  # so that each link is followed only once
        if circular:
            self._circular |= passed
        return node

    def is_circular(self, name: Name) -> bool:
        """True if the CNAMEs that start at a name never end."""
        return self.follow(name) is None and id(self.find(name)) in self._circular

    def _tree(self, apex: _Labels) -> dict[_Labels, Node] | None:
        """Returns a zone's nodes, with an empty one for each name that only has others under it."""
        if (nodes := self._zones[apex]) is None:
            return None
        if apex not in self._trees:
            tree: dict[_Labels, Node] = {apex: {}}
            for name, node in nodes.items():
                tree[labels := _labels(name)] = node
                while len(labels) > len(apex) and (labels := labels[1:]) not in tree:
                    tree[labels] = {}
            self._trees[apex] = tree
        return self._trees[apex]


def _labels(name: Name) -> _Labels:
    return tuple(map(bytes.lower, name.labels))
