"""A stand-in for OpenShift's constraint restricted-v2: an admission webhook, which runs this file in a pod.

Like the real one, it gives each container a user from its namespace's range and the pod an fsGroup, and then refuses
what is left outside the constraint. It leaves out SELinux, which the embedded cluster lacks. Pod Security's level
`restricted` makes the checks that the two have in common.
"""

import base64
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FIRST_ID, RANGE = 1000650000, 10000
PORT = 8443


def admit(pod):
    """Fills in the ids, and returns what is refused."""
    shared, refused = pod.setdefault("securityContext", {}), []
    if shared.setdefault("fsGroup", FIRST_ID) != FIRST_ID:
        refused.append(f"{shared['fsGroup']} is not an allowed group")
    for container in (*pod.get("initContainers", ()), *pod["containers"]):
        own = container.setdefault("securityContext", {})
        user = own.setdefault("runAsUser", shared.get("runAsUser", FIRST_ID))
        if not FIRST_ID <= user < FIRST_ID + RANGE:
            refused.append(f"runAsUser {user} of {container['name']} must be in the namespace's range")
    return refused


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        refused = admit(pod := request["object"]["spec"])
        patch = base64.b64encode(json.dumps([{"op": "replace", "path": "/spec", "value": pod}]).encode()).decode()
        verdict = {"status": {"message": "; ".join(refused)}} if refused else {"patchType": "JSONPatch", "patch": patch}
        body = json.dumps({**review, "response": {"uid": request["uid"], "allowed": not refused, **verdict}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server, tls = ThreadingHTTPServer(("", PORT), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("/files/tls.crt", "/files/tls.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
