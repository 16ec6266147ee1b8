"""Blocks the deletion of a resource of unknown type, if its type or its fields speak of stored data or a DNS zone."""

import re
from collections.abc import Iterator

from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, mapping
from gatehouse.review.known import knows_kind
from gatehouse.review.model import Finding, Level

_ENGINES = (
    r"database|db|\w*sql\w*|postgres\w*|mariadb|mongo\w*|docdb|rds|aurora|redis\w*|valkey|elasticache|memorydb|neptune"
    r"|redshift|dynamodb|cosmosdb|alloydb|spanner|bigtable|bigquery|firestore|filestore|elasticsearch|opensearch|kafka"
    r"|msk|cassandra|clickhouse|storage|fsx|efs|s3|ecr|glacier"
)
# The last noun of a type says what it is: a bucket's policy, or a database's user, holds nothing.
_DATA = re.compile(
    r"(?:^|_)(?:volume|disk|bucket|file_?system|database|table|snapshot|backup|vault|dataset|datastore|kms_key"
    rf"|crypto_key|secrets?_?manager_secret|postgresql|redis|elasticsearch|kafka|(?:{_ENGINES})(?:_\w+)?_"
    r"(?:cluster|instance|server|account|domain|cache|share|container|repository|replication_group|topic))(?:_v\d+)?$"
)
_ZONE = re.compile(
    r"(?:dns|route53|hosted|managed|cloudflare|hcloud|domain)_zone(?:_v\d+)?$|(?:digitalocean|linode|dns)_domain$"
)
_HOLDS_NONE = re.compile(
    r"backend_bucket|route(?!53)|routing|_(?:policy|attachment|association|binding|rule|iam)(?:_|$)"
)
_DATA_FIELDS = re.compile(
    r"(?:allocated_)?storage(?:_(?:size|capacity|[mg]i?b))*|(?:size|capacity)_(?:in_)?[gt]i?b|backup_retention\w*"
    r"|point_in_time_recovery\w*|(?:skip_)?final_snapshot\w*|(?:database|db)_(?:name|version)|persistence"
    r"|volume_claim_templates?"
)
_ZONE_FIELDS = re.compile(r"name_servers|soa(?:_record)?|zone_?file")


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.all:
        if change.destroyed and not knows_kind(change) and (content := _content(change)):
            change.reported = True
            name = change.name if change.name == change.address else f"{change.kind} {change.subject}"
            fate = "deleted and made again" if change.replaced else "deleted"
            yield Finding(Level.BLOCKED, "", f"{name} is {fate}, with {content}")


def _words(name: object) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\W+", "_", str(name)).lower()


def _content(change: Change) -> str:
    kind = _words(change.kind)
    if _HOLDS_NONE.search(kind):
        return ""
    settings = mapping(at(change.before, "spec") or change.before)
    fields = [_words(name) for name, value in settings.items() if value not in (None, "", [], {})]
    if _ZONE.search(kind):
        return "its DNS records"
    if _DATA.search(kind) or any(map(_DATA_FIELDS.fullmatch, fields)):
        return "its data"
    return "its DNS records" if any(map(_ZONE_FIELDS.fullmatch, fields)) else ""
