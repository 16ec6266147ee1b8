"""Finds what keeps a component from arriving in a stack. A plan imports the rest by the component's owner record."""

import json
from collections.abc import Iterator
from functools import partial

from constructs_lib.contract import Owner
from gatehouse.owners import Record, declared_records, live_records
from gatehouse.repair.state import KINDS, State, Step
from gatehouse.review.model import Body
from gatehouse.verify.live import LiveCluster


class Arrivals:
    """Compares the owner records that a stack declares with those in its cluster."""

    def __init__(self, config: Body, state: State, live: LiveCluster) -> None:
        self._state, self._live = state, live
        self.settled: set[str] = set()
        """The addresses that must not be imported as those of a lost state."""
        declared = declared_records(config)
        found = live_records(live, (each.namespace for each in declared.values()))
        self.steps = [
            step
            for address, own in declared.items()
            if own.id in found
            for step in self._of(address, own, found[own.id])
        ]

    def _of(self, record_address: str, own: Record, record: Record) -> Iterator[Step]:
        if record.stack not in own.stacks or not record.may_share_an_app_with(own):
            self.settled |= {record_address, *own.resources}
            owner = f"a stack that is not in this app: {record.stack}"
            yield Step(f"{min(own.resources.values())} belongs to {owner}; `gatehouse review` gives the steps")
            return
        moves = record.stack != own.stack
        if moves:
            self.settled |= {record_address, *record.resources}
        for address in sorted(record.resources.keys() & own.resources.keys()) if len(own.stacks) > 1 else ():
            kind, id = KINDS[address.partition(".")[0]], record.resources[address]
            if not self._exists(kind, *id.split("/")):
                if address not in self._state and record_address not in self._state:
                    text = f"the {kind} {id} is gone, but its owner record lists it: correct the record"
                    yield Step(text, partial(self._unlist, record, address))
            elif moves and kind == "secret":
                text = f"the secret {id} moves here from the stack {record.stack}: import it"
                yield Step(text, partial(self._hand_over, record, address))

    def _exists(self, kind: str, namespace: str, name: str) -> bool:
        return bool(
            self._live.release(namespace, name) if kind == "release" else self._live.find(kind, namespace, name)
        )

    def _hand_over(self, record: Record, address: str) -> None:
        if address not in self._state:
            self._state.take(address, record.resources[address], sent={})  # its revision may have been raised too
        self._unlist(record, address)

    def _unlist(self, record: Record, address: str) -> None:
        """Takes a resource off its record, so that a plan does not look for it. The next deploy lists it again."""
        del record.resources[address]
        field = f"{Owner.RESOURCES}={json.dumps(record.resources)}"
        with self._live.reader() as cluster:
            cluster.annotate("secret", "--namespace", record.namespace, record.name, field)
