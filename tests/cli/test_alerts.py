"""The metrics and the example alerting rules, checked by Prometheus's own promtool."""

import json
import re
import subprocess
import sys

import pytest
from product import CORDON, TOP, output

RULES = TOP / "packaging/examples/alerts.yml"


@pytest.fixture(scope="module")
def promtool():
    """The package is only unpacked, since installing it would start a server."""
    tree = TOP / "build/guest/prometheus"
    if not tree.exists():
        fetch = "import image; image.with_fresh_lists(lambda: image.unpack(['prometheus'], image.CACHE / 'prometheus'))"
        subprocess.run([sys.executable, "-Bc", fetch], cwd=TOP / "tests/vm", check=True)

    def run(*arguments, **options):
        result = subprocess.run([tree / "usr/bin/promtool", *arguments], capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_the_metrics_are_well_formed_and_the_rules_use_no_others(promtool):
    metrics = output(CORDON, "status", "--prometheus")
    promtool("check", "metrics", input=metrics)
    promtool("check", "rules", "--lint-fatal", RULES)
    # Only root, or a user with a daemon, is told whether the hooks are there.
    exported = {*re.findall(r"^# TYPE (\w+)", metrics, re.M), "cordon_enforcing"}
    assert set(re.findall(r"cordon_\w+", RULES.read_text())) <= exported


# Each has a series, its values for twenty minutes when all is well, and those when it is not.
CASES = [
    ("CordonNotEnforcing", "cordon_enforcing", "1x20", "1x10 0x9"),
    ("CordonDaemonDown", "cordon_daemon_up", "1x18 0 0", "1x10 0x9"),
    ("CordonProblem", 'cordon_problems{kind="audit-file"}', "0x20", "0x10 1x9"),
    ("CordonLosingEvents", 'cordon_events_lost_total{sandbox="a"}', "7x20", "7x10 9x9"),
    ("CordonLosingEvents", 'cordon_events_dropped_total{sink="file",cause="quota"}', "7x10 0x9", "0x10 9x9"),
    ("CordonProxyRestarting", 'cordon_proxy_restarts_total{sandbox="a"}', "0x10 1x9", "0+1x20"),
    ("CordonMetricsStale", 'node_textfile_mtime_seconds{file="/x/cordon.prom"}', "0+60x20", "0x20"),
]


def test_each_alert_fires_on_its_fault_alone(promtool, tmp_path):
    def case(alert, series, values, fires):
        query = f'count(ALERTS{{alertstate="firing",alertname="{alert}"}}) == count(ALERTS{{alertstate="firing"}})'
        return {"interval": "1m", "input_series": [{"series": series, "values": values}],
                "promql_expr_test": [{"expr": query, "eval_time": "20m", "exp_samples": [{"value": 1}] * fires}]}

    tests = [case(alert, series, values, fires) for alert, series, *both in CASES for fires, values in enumerate(both)]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yml")
    assert {alert for alert, *_ in CASES} == set(re.findall(r"alert: (\w+)", RULES.read_text()))
