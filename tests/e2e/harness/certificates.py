"""Certificate authorities made on the spot, and Redis nodes that speak only TLS."""

import ssl
import subprocess


class Authority:
    """`certificate` is the path of its own certificate, for a `ca` setting."""

    def __init__(self, lab, name):
        self.lab = lab
        self.name = name
        self.certificate, self._key = self._create(name)

    def _create(self, name, *options):
        certificate, key = str(self.lab.path(f"{name}.crt")), str(self.lab.path(f"{name}.key"))
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                        "-nodes", "-days", "1", "-subj", f"/O={name}", "-out", certificate, "-keyout", key,
                        *options], check=True, capture_output=True)
        return certificate, key

    def issue(self, name, hosts="IP:127.0.0.1"):
        """Returns the `certificate` and `key` settings. Issuing a name again replaces its files."""
        certificate, key = self._create(name, "-CA", self.certificate, "-CAkey", self._key, "-addext",
                                        f"subjectAltName={hosts}", "-addext", "basicConstraints=CA:FALSE")
        return {"certificate": certificate, "key": key}

    def client_context(self, identity=None):
        """For Client(tls=...): trusts this authority, and shows `identity` if given."""
        context = ssl.create_default_context(cafile=self.certificate)
        if identity:
            context.load_cert_chain(identity["certificate"], identity["key"])
        return context

    def server_options(self, port, hosts="IP:127.0.0.1", verify_clients=False):
        """For redis-server or redis-sentinel."""
        identity = self.issue(f"server-{port}", hosts)
        return ["--port", 0, "--tls-port", port, "--tls-ca-cert-file", self.certificate,
                "--tls-cert-file", identity["certificate"], "--tls-key-file", identity["key"],
                "--tls-replication", "yes", "--tls-auth-clients", "yes" if verify_clients else "no"]

    def node(self, *arguments, **options):
        node = self.lab.node(start=False)
        node.args += self.server_options(node.port, *arguments, **options)
        return node.start()
