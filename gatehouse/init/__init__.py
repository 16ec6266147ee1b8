"""`gatehouse init`."""
