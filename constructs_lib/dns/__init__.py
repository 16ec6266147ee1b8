"""Zones and the CoreDNS that serves them."""
