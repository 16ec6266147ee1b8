"""`gatehouse deploy`."""
