"""The intervals that a CronJob keeps evenly, as its schedule and in words. The command reads them back."""

from datetime import timedelta

SCHEDULES = {
    **{timedelta(minutes=n): f"*/{n} * * * *" for n in range(1, 60) if 60 % n == 0},
    **{timedelta(hours=n): f"0 */{n} * * *" for n in range(1, 24) if 24 % n == 0},
    timedelta(days=1): "0 0 * * *",
    timedelta(days=7): "0 0 * * 0",
}
INTERVALS = {schedule: interval for interval, schedule in SCHEDULES.items()}
TIME_ZONE = "Etc/UTC"
DEADLINE = timedelta(minutes=15)  # a copy that takes longer has failed


def in_words(interval: timedelta) -> str:
    units = {"week": timedelta(days=7), "day": timedelta(days=1), "hour": timedelta(hours=1)}
    unit, length = next((each for each in units.items() if interval >= each[1]), ("minute", timedelta(minutes=1)))
    return f"every {unit}" if interval == length else f"every {interval // length} {unit}s"
