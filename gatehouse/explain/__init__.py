"""`gatehouse explain`: follows one request from DNS to a pod."""
