"""The programs that can run an IngressController."""
