"""Constructs for single resources: volumes, Secrets, Helm releases, CRDs and generated ConfigMaps."""
