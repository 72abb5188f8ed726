"""Measures what Sitrep adds to ClickHouse's own time, and its memory, while it reads a large table where it is."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any
from urllib.request import Request, urlopen

from .peer import SCHEMA
from .programs import ROOT, TARGET, Failure, run, say, server_binary
from .report import MB, Figure, Report, hardware
from .server import Server, serving

HOURS = 6
RUNS = 3
# Longer than Sitrep reuses a reply.
PAUSE_SECONDS = 6
EXPORTERS_TABLES = 4

# Traces of ten spans through twelve services. For the last 20 minutes, a fifth of service-4's requests fail.
TRACES = """INSERT INTO otel.otel_traces (Timestamp, TraceId, SpanId, ParentSpanId, SpanName, SpanKind, ServiceName,
    ResourceAttributes, SpanAttributes, Duration, StatusCode, StatusMessage)
WITH intDiv(number, 10) AS trace, number % 10 AS place, intDiv(place, 2) AS depth, cityHash64(trace) AS dice,
    {start} + trace * {nanos} AS began, if(depth = 0, 0, depth + 4 * (dice % 3 = 0) + 3 * (dice % 6 = 0)) AS node,
    began > {end} - 1200000000000 AND dice % 3 != 0 AND dice % 5 = 1 AS is_hit, place = 9 AS is_query,
    concat('/', toString(node), '/route-', toString(dice % 7)) AS route
SELECT fromUnixTimestamp64Nano(toInt64(began + place * 100000)), lower(hex(sipHash128(trace))),
    lower(hex(reinterpretAsFixedString(cityHash64(number, 1)))),
    if(place = 0, '', lower(hex(reinterpretAsFixedString(cityHash64(number - 1, 1))))),
    if(is_query, 'SELECT orders', concat('GET ', route)), if(place % 2 = 0, 'Server', 'Client'),
    concat('service-', toString(node)) AS service,
    map('service.name', service, 'service.version', 'v1', 'k8s.pod.name', concat(service, '-', toString(dice % 11 % 3)),
        'k8s.namespace.name', 'shop', 'cloud.region', 'synthetic-1', 'telemetry.sdk.language', 'go'),
    if(is_query, map('db.system.name', 'postgresql', 'db.query.text', 'SELECT * FROM orders WHERE id = $1'),
        map('http.request.method', 'GET', 'http.route', route, 'url.path', concat(route, '/', toString(dice % 100000)),
            'http.response.status_code', if(is_hit, '500', '200'))),
    (10 - place) * 1000000 + dice % 40000000, if(is_hit, 'Error', 'Unset'), if(is_hit, 'connection refused', '')
FROM numbers({first}, {rows})"""
LOGS = """INSERT INTO otel.otel_logs (Timestamp, TraceId, SpanId, SeverityNumber, ServiceName, Body, ResourceAttributes)
SELECT Timestamp, TraceId, SpanId, if(StatusCode = 'Error', 17, 9), ServiceName,
    concat(if(StatusCode = 'Error', 'Request failed: connection refused, ', 'Served '), SpanAttributes['url.path']),
    ResourceAttributes FROM otel.otel_traces WHERE SpanKind = 'Server' AND cityHash64(SpanId) % 2 = 0"""


def ask(url: str, body: str | None = None, token: str = "") -> str:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with urlopen(Request(url, body.encode() if body is not None else None, headers)) as reply:
        return str(reply.read().decode())


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds // 60 * 60, UTC).isoformat()


def load(engine: str, spans: int, end: int) -> None:
    tables = SCHEMA.read_text().split(";\n")[:EXPORTERS_TABLES]
    for statement in ["CREATE DATABASE otel", "USE otel", *tables]:
        ask(f"{engine}/admin", statement)
    span = HOURS * 3600 * 10**9
    for first in range(0, spans, 5_000_000):
        say(f"Writing spans from {first:,}")
        shape = {"start": end * 10**9 - span, "end": end * 10**9, "nanos": span * 10 // spans}
        ask(f"{engine}/admin", TRACES.format(first=first, rows=min(5_000_000, spans - first), **shape))
    ask(f"{engine}/admin", LOGS)
    # Or merges would take a core while the queries are timed.
    ask(f"{engine}/admin", "SYSTEM STOP MERGES")


def measure(server: Server, engine: str, end: int, report: Report) -> None:
    agent, ingest = (
        run(server_binary(), "token", "create", "--role", role, "--data", server.folder).strip()
        for role in ("agent", "ingest")
    )

    def call(tool: str, arguments: dict[str, object]) -> Any:
        return json.loads(ask(server.address(f"/api/tools/{tool}"), json.dumps(arguments), agent))

    while not call("get_deployments", {}).get("total"):
        time.sleep(1)
    service, window = "service-4", {"from": moment(end - 900), "to": moment(end)}
    alert = {"status": "firing", "labels": {"alertname": "Errors", "service": service}, "startsAt": window["from"]}
    ask(server.address("/api/alerts/alertmanager"), json.dumps({"version": "4", "alerts": [alert]}), ingest)
    own: dict[str, object] = {"service": service, **window}
    trace_id = call("search_traces", own)["traces"][0]["trace_id"]
    calls: list[tuple[str, dict[str, object]]] = [
        ("query_metrics", {**own, "metric": "p95_latency", "from": moment(end - HOURS * 3600)}),
        ("compare_periods", {**own, "metric": "error_rate"}),
        ("search_traces", {**own, "status": "error"}),
        ("get_trace", {"trace_id": trace_id}),
        ("search_logs", {**own, "query": "refused"}),
        ("get_incident", {}),
        ("search_logs", {**own, "group": True}),
    ]
    for tool, arguments in calls:
        runs = []
        for number in range(RUNS):
            if tool == "get_incident":
                # A brief is shared between calls until a change is recorded. This one is too old to be in it.
                change = {"service": service, "kind": "config", "version": str(number), "time": moment(end - 86400)}
                ask(server.address("/api/changes"), json.dumps(change), ingest)
            time.sleep(PAUSE_SECONDS)
            busy, started = float(ask(f"{engine}/busy")), time.perf_counter()
            result = call(tool, arguments)
            while "still being computed" in json.dumps(result):
                result = call(tool, arguments)
            runs.append((time.perf_counter() - started, float(ask(f"{engine}/busy")) - busy))
            if result.get("isError") or "incomplete" in json.dumps(result.get("brief")):
                raise Failure(f"{tool}: {json.dumps(result)}")
        whole, queries = (Figure(median(times) * 1e3, "ms") for times in zip(*runs))
        report.compare(
            tool + (", grouped" if "group" in arguments else ""), whole, queries, "its queries", "at most", 1.2
        )
        # Later calls find the minutes that the first has read.
        report.notes.append(f"The first call of {tool} took {runs[0][0] * 1e3:,.0f} ms.")
        if tool == "get_incident":
            report.limit("The first brief", Figure(runs[0][0] * 1e3, "ms"), 3_000)
            report.limit("A later brief", Figure(runs[-1][0] * 1e3, "ms"), 3_000)
            report.notes.append(f"The brief says: {result['brief']['summary']}")
    report.limit("Peak memory", Figure(server.memory("VmHWM") / MB, "MB"), 200)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-clickhouse", description=__doc__)
    parser.add_argument("--spans", type=int, default=25_000_000, metavar="N", help="default: 25000000")
    parser.add_argument("--work", type=Path, default=TARGET / "bench-clickhouse", metavar="DIR", help="for its data")
    arguments = parser.parse_args()
    server_binary()
    for used in ("engine", "data"):
        shutil.rmtree(arguments.work / used, ignore_errors=True)
    report = Report(notes=[f"Hardware: {hardware()}.", f"{arguments.spans:,} spans over {HOURS} hours."])
    command = [sys.executable, str(ROOT / "end2end/services/clickhouse.py"), str(arguments.work / "engine")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            engine, end = next(process.stdout or sys.exit()).strip(), int(time.time())
            load(engine, arguments.spans, end)
            settings = {"url": engine, "user": "reader", "password": "test-only", "database": "otel"}
            with serving(
                arguments.work / "data", {f"SITREP_CLICKHOUSE_{key.upper()}": text for key, text in settings.items()}
            ) as server:
                measure(server, engine, end, report)
        finally:
            process.terminate()
    print(report)


main()
