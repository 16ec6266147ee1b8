"""Puts a new policy and new extra records into force in a running headscale server.

It runs beside the server, and `wait` runs in a hook. Both use only the standard library.
"""
