"""Certificates from cert-manager, with the challenges that our DNS and ingress answer."""
