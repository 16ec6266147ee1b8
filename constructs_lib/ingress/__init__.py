"""Ingress controllers, their routes and their ports."""
