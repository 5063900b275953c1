"""A proxy's HTTP address and control socket."""

import http.client
import json
import re

from .addresses import host_and_port
from .proxy import ringway
from .waiting import PATIENCE

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')


def watched(lab, nodes=3, top=None, **settings):
    """As lab.proxy, with an `admin` address."""
    return lab.proxy(nodes, top={"admin": lab.address(), **(top or {})}, **settings)


def fetch(address, path, method="GET"):
    """Returns the status and the body."""
    connection = http.client.HTTPConnection(*host_and_port(address), timeout=PATIENCE)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def status(proxy):
    result = ringway("status", "--json", proxy.path)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


class Metrics:
    """One scrape. A call sums the samples of a name that have the given labels, and needs at least one."""

    def __init__(self, proxy):
        code, self.text = fetch(proxy.fleet["admin"], "/metrics")
        assert code == 200, self.text
        self.samples = []
        for line in self.text.split("\n"):
            if line and not line.startswith("#"):
                name, labels, value = SAMPLE.fullmatch(line).groups()
                labels = {key: json.loads(text, strict=False) for key, text in LABEL.findall(labels or "")}
                self.samples.append((name, labels, float(value)))

    def __call__(self, name, **wanted):
        values = [value for each, labels, value in self.samples
                  if each == name and wanted.items() <= labels.items()]
        assert values, f"no sample of {name} {wanted}"
        return sum(values)
