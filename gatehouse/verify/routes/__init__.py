"""Asks for a route as a client with no credentials would. `verify` and `explain` both use it."""
