"""Kubernetes values that need no Node: images, quantities, references and charts."""
