"""Zones and their records, as values that need no Node."""
