"""How a zone holds its records: a node for each name, with a set of records for each type."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import dns.rdata
from dns.name import Name
from dns.rdatatype import RdataType

Data = dns.rdata.Rdata | str  # a string is a CDKTF token


@dataclass(slots=True)
class RecordSet:
    places: dict[Data, str] = field(default_factory=dict)
    ttls: set[int] = field(default_factory=set)

    @property
    def place(self) -> str:
        return next(iter(self.places.values()))


Node = Mapping[tuple[RdataType, RdataType], RecordSet]
"""The records of one name, by their type and the type that they sign. It is empty if the name has none."""
Nodes = Mapping[Name, Node]


def data_of(node: Node, kind: RdataType) -> Mapping[Data, str]:
    """Returns a node's data of one type, each with its place."""
    records = node.get((kind, RdataType.NONE))
    return records.places if records else {}


def has_address(node: Node) -> bool:
    return bool(data_of(node, RdataType.A) or data_of(node, RdataType.AAAA))


def cut_above(name: Name, apex: Name, nodes: Nodes) -> Name | None:
    """Returns the highest delegation at or above a name, or the highest DNAME above it."""
    for depth in range(len(apex), len(name) + 1):
        node = nodes.get(above := name.split(depth)[1], {})
        if (data_of(node, RdataType.NS) and above != apex) or (data_of(node, RdataType.DNAME) and above != name):
            return above
    return None
