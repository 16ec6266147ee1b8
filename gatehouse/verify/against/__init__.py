"""`gatehouse verify --against`: sends an old controller and ours the same requests, and compares the answers."""
