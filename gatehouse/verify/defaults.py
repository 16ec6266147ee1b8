"""The defaults of flags. This module imports nothing, so that `--help` stays quick."""

EXPIRY_DAYS = 14  # cert-manager renews a certificate of 90 days with 30 left, so by then a renewal has failed
