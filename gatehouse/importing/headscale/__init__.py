"""Imports the config.yaml of a headscale server."""
