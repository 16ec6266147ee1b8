"""`gatehouse import`: prints the Python for configuration that exists already."""
