"""Small apps to put behind a controller, and clients for them."""

import socket
import ssl

import httpx

from constructs_lib import Workload

# Any path answers with the app's name. /cgi-bin/size answers with the size of the request's body.
SITE = r"""
mkdir -p /tmp/cgi-bin && cd /tmp
printf %s "$NAME" > index.html
echo E404:/tmp/index.html > /tmp/conf
printf '#!/bin/sh\nprintf "X-Frame-Options: DENY\\r\\n\\r\\n"\nhead -c "${CONTENT_LENGTH:-0}" | wc -c' > cgi-bin/size
chmod +x cgi-bin/size
trap exit TERM; httpd -f -p 8080 -h /tmp -c /tmp/conf & wait
"""
UPGRADE = r"""
while read -r line && [ ${#line} -gt 1 ]; do :; done
printf 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'; exec cat
"""


def site(stack, name, namespace):
    command = ["sh", "-c", SITE]
    return Workload(stack, name, namespace=namespace, image="busybox", command=command, env={"NAME": name}, port=8080)


def tcp_server(stack, name, namespace, script):
    """Runs `script` on each connection."""
    command = ["sh", "-c", 'trap exit TERM; nc -ll -p 8080 -e sh -c "$SCRIPT" & wait']
    return Workload(
        stack, name, namespace=namespace, image="busybox", command=command, env={"SCRIPT": script}, port=8080
    )


def fetch(port, host, path="/", *, trust=None, **body):
    """One request on a new connection; over HTTPS if `trust` names a certificate, which is then checked."""
    context = ssl.create_default_context(cafile=trust) if trust else False
    with httpx.Client(verify=context, trust_env=False, timeout=5) as client:
        url = f"{'https' if trust else 'http'}://127.0.0.1:{port}{path}"
        method = "POST" if body else "GET"
        return client.request(method, url, headers={"Host": host}, extensions={"sni_hostname": host}, **body)


def first_line(port):
    with socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
        return connection.makefile().readline().strip()
