"""The program that runs beside Tailscale in a router's pod. It uses only Python's standard library."""
