"""Ways from a tailnet into the cluster: subnet routers, and the private ingress that is built on one."""
