"""Reads routes and controllers out of a plan's objects as plain values, whichever engine serves them."""
