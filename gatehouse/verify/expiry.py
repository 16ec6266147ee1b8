"""Warns of what expires soon."""

from datetime import UTC, datetime, timedelta

from gatehouse.verify.problem import Problem, ProblemKind


def in_words(expires: datetime) -> str:
    left = expires - datetime.now(UTC)
    hours = round(abs(left) / timedelta(hours=1))
    number, unit = (round(hours / 24), "day") if hours >= 24 else (hours, "hour")
    span = f"{number:,} {unit}{'s' * (number != 1)}"
    return f"{expires:%Y-%m-%d} ({f'in {span}' if left > timedelta() else f'{span} ago'})"


def expiring(stack: str, subject: str, what: str, expires: datetime, days: int, advice: str) -> list[Problem]:
    left = expires - datetime.now(UTC)
    if left >= timedelta(days=days):
        return []
    title = f"{what} {'expires' if left > timedelta() else 'expired'} on {in_words(expires)}"
    return [Problem(ProblemKind.EXPIRING, stack, subject, title, advice=advice, warning=True)]
