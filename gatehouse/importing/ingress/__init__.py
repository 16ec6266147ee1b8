"""Imports Ingresses, and the settings of the ingress-nginx that serves them."""
