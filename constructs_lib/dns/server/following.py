"""The lines of a zone that Terraform fills in from a load balancer's status, and the conditions on that status."""

from collections.abc import Iterator, Sequence

from constructs_lib.checks.errors import ConfigError
from constructs_lib.dns.server.resources import ServerResources
from constructs_lib.dns.zones.published import PublishedRecords
from constructs_lib.dns.zones.record import Record
from constructs_lib.routing.records import DeclaredFollowedRecord
from constructs_lib.synth.cdk import Token
from constructs_lib.synth.load_balancer import LoadBalancer
from constructs_lib.synth.plan_checks import formatted, literal

MAX_LISTED_HOSTS = 10


class Following:
    def __init__(self, published: PublishedRecords, resources: ServerResources) -> None:
        self._published, self._resources = published, resources
        self._by_mark = {each.mark: each for each in published.following.values() if isinstance(each, LoadBalancer)}
        self._hosts: dict[LoadBalancer, list[str]] = {}

    def source(self, record: Record) -> LoadBalancer | None:
        return self._by_mark.get(record.value)

    def data(self, record: Record) -> str | None:
        """Returns what follows `IN` on the line of a followed host. Each further address adds a whole line."""
        if (balancer := self.source(record)) is None:
            return None
        self._hosts.setdefault(balancer, []).append(record.name.removesuffix("."))
        comment = f" ; {balancer.mark}"
        between = literal(f"{comment}\n{record.name} {record.ttl} IN ")

        def lines(found: str) -> str:
            formats = {"A": "A %s", "AAAA": "AAAA %s", "CNAME": "CNAME %s."}
            each = ", ".join(f'formatlist("{text}", {found}.{kind})' for kind, text in formats.items())
            return f"join({between}, concat({each}))"

        return Token.as_string(balancer.token(lines)) + comment

    def declared(self, records: Sequence[Record]) -> list[DeclaredFollowedRecord]:
        return [{"name": r.name, "ttl": r.ttl, "follows": each.declared} for r in records if (each := self.source(r))]

    def add_conditions(self) -> None:
        """Call it when `data` has seen every record."""
        conditions = [
            {"condition": f"${{{condition}}}", "error_message": f"${{{message}}}"}
            for balancer in sorted(self._hosts, key=str)
            for condition, message in self._conditions(balancer)
        ]
        # Terraform would order these by itself. Saying so lets synth report a depends_on that closes a circle.
        for resource in filter(None, (balancer.resource for balancer in self._hosts)):
            self._resources.wait_for(resource)
        if conditions:
            self._resources.require(conditions)

    def _conditions(self, balancer: LoadBalancer) -> Iterator[tuple[str, str]]:
        site = self._resources.site
        if site.cluster.identity != balancer.home.cluster.identity:
            raise ConfigError(f"its records follow {balancer}, which is in another cluster; give that addresses=")
        found, hosts = balancer.found(site), self._hosts[balancer]
        is_elsewhere = balancer.resource is not None and site is not balancer.home
        missing = "" if balancer.resource else "does not exist, or "
        first = f"Deploy the stack {balancer.home.stack.node.id} first. " if is_elsewhere else ""
        yield (
            f"length(flatten(values({found}))) > 0",
            literal(
                f"{balancer} {missing}has no address in its status, so the records of {hosts[0]} would be lost. "
                f"{first}Deploy again when it has one; `kubectl describe {balancer.kind.lower()} -n "
                f"{balancer.namespace} {balancer.name}` says why it has none. To deploy without it, pass addresses=."
            ),
        )
        name = f'join("", {found}.CNAME)'
        if refusals := self._published.need_addresses.get(balancer):
            reasons = literal(".\n".join(refusals[:MAX_LISTED_HOSTS]))
            yield f'{name} == ""', formatted(f"{balancer} has the name %s and no address, but %s.", name, reasons)
        yield (
            f"!contains([{', '.join(map(literal, hosts))}], {name})",
            formatted(
                f"{balancer} has the name %s, whose record follows it and so would point at itself. Publish that host "
                "with record=False and add its addresses to the zone, or pass addresses=.",
                name,
            ),
        )
