"""The files in conf/monitoring and the status page, with a real Prometheus and a real browser."""

import html
import json
import re
import subprocess
from urllib.parse import urlencode

import pytest
import yaml

from harness import PATIENCE, ROOT, node_entry, wait_until
from harness.addresses import accepts_connections
from harness.admin import Metrics, fetch, watched

MONITORING = ROOT / "conf/monitoring"
METRIC_NAME = re.compile(r"\b(?:ringway|process)_\w+")
MARKUP = "<img/src=x/onerror=document.body.remove()>"


@pytest.fixture(scope="module")
def served(module_lab):
    first, second = module_lab.nodes(2)
    nodes = [node_entry(first, name=MARKUP, labels=[f"</script>{MARKUP}"]), second]
    proxy = watched(module_lab, nodes, top={"version": MARKUP}, mode="cache")
    proxy.client().pipeline([("GET", i) for i in range(25)])
    wait_until(lambda: Metrics(proxy)("ringway_proxies") == 1)
    return proxy


def test_every_alert_has_a_passing_test():
    result = subprocess.run(["promtool", "test", "rules", "alerts_test.yml"], cwd=MONITORING, text=True,
                            capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert set(re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text())) == \
        set(re.findall(r"alertname: (\w+)", (MONITORING / "alerts_test.yml").read_text()))


@pytest.mark.parametrize("name", ["alerts.yml", "dashboard.json"])
def test_only_real_metrics_are_named(served, name):
    named = set(METRIC_NAME.findall((MONITORING / name).read_text()))
    assert named and named <= {sample[0] for sample in Metrics(served).samples}


def test_the_manual_lists_every_metric(served):
    listed = set(METRIC_NAME.findall((ROOT / "docs/monitoring.md").read_text()))
    assert listed >= set(re.findall(r"# TYPE (\w+)", Metrics(served).text))


def test_prometheus_scrapes_and_runs_the_dashboards_queries(lab, served):
    settings = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    settings["global"]["scrape_interval"] = "1s"
    settings["rule_files"] = [str(MONITORING / name) for name in settings["rule_files"]]
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [served.fleet["admin"]]}]
    address = lab.address()
    prometheus = lab.process("prometheus", "--config.file", lab.fleet_file(settings), "--web.listen-address",
                             address, "--storage.tsdb.path", lab.path("tsdb"))
    prometheus.wait_alive(lambda: accepts_connections(address) and fetch(address, "/-/ready")[0] == 200,
                          "being ready")

    def query(expression):
        code, body = fetch(address, "/api/v1/query?" + urlencode({"query": expression}))
        assert code == 200, f"{expression}: {body}"
        return json.loads(body)["data"]["result"]

    assert wait_until(lambda: query("ringway_misses_total"))[0]["value"][1] == "25"
    assert MARKUP in [series["metric"]["node"] for series in query("ringway_node_up")]
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query(re.sub(r"\$instance|\$pool", ".+", target["expr"]).replace("$__rate_interval", "1m"))


def test_the_page_updates_and_keeps_names_as_text(lab, served):
    page = subprocess.run(
        ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
         "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
         f"--user-data-dir={lab.path('browser')}", "--virtual-time-budget=2500", "--dump-dom",
         f"http://{served.fleet['admin']}/"], text=True, capture_output=True, timeout=2 * PATIENCE).stdout
    assert f"<bdi class=\"\">{html.escape(MARKUP)}</bdi>" in page
    assert html.escape(f"</script>{MARKUP}") in page and f"fleet file {html.escape(MARKUP)}" in page
    assert "<img" not in page
    assert f"{served.pid}</bdi>" in page and "same ring" in page
    assert re.search(r"Requests/s</dt><dd[^>]*>0<", page), "a rate takes two readings"
