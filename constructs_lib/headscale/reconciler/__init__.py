"""The program in a HeadscaleController's pod.

It reaches the pod in a ConfigMap and runs on a stock Python image, so it imports only the standard library.
"""
