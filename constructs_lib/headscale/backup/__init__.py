"""Copies of a headscale server's database and keys."""
