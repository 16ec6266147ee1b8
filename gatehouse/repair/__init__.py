"""`gatehouse repair`."""
