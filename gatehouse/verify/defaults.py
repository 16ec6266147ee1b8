"""The defaults of flags. This module imports nothing slow, so that `--help` stays quick."""

from enum import StrEnum

EXPIRY_DAYS = 14  # cert-manager renews a certificate of 90 days with 30 left, so by then a renewal has failed


class Via(StrEnum):
    """The way that queries and requests take to a Service."""

    auto = "auto"
    direct = "direct"
    api_server = "api-server"
