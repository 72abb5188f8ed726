"""Measures how much of a large Parquet file a query fetches over HTTPS, and its time beside ClickHouse's."""

import argparse
import json
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any

import chdb

from .programs import TARGET, Failure, say
from .report import MB, hardware
from .server import Server, serving

DAYS = 30
RUNS = 5
INCIDENT_MINUTES = 30
TARGET_SHARE = 0.02

ORDERS = """INSERT INTO FUNCTION file('{path}', Parquet)
SELECT number AS id, fromUnixTimestamp64Milli(toInt64({start} + intDiv(number * {span}, {rows})), 'UTC') AS placed_at,
    concat('customer-', toString(cityHash64(number, 1) % 200000)) AS customer,
    ['free', 'team', 'enterprise'][1 + cityHash64(number, 2) % 3] AS plan,
    toDecimal64(cityHash64(number, 3) % 50000, 2) / 100 AS amount,
    if(cityHash64(number, 4) % 9 = 0, 'failed', 'paid') AS status,
    lower(hex(cityHash64(number, 5))) AS session
FROM numbers({rows}) SETTINGS max_threads = 1, engine_file_truncate_on_insert = 1"""
QUERY = """SELECT plan, count(*), round(sum(amount), 2) FROM {table}
WHERE status = 'failed' AND placed_at >= '{start}' AND placed_at < '{end}' GROUP BY plan ORDER BY plan"""
CERTIFICATE = (
    "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -keyout key.pem -out cert.pem "
    "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
)


@contextmanager
def ranges_of(path: Path, folder: Path, sent: list[int]) -> Iterator[str]:
    """Serves the file over HTTPS on loopback, and adds the length of each reply to `sent`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            with path.open("rb") as file:
                file.seek(first)
                body = file.read(last - first + 1)
            sent.append(len(body))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{path.stat().st_size}")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    subprocess.run(CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}/orders.parquet"
        finally:
            server.shutdown()


def open_incident(server: Server, start: datetime) -> None:
    labels = {"alertname": "SyntheticErrors", "service": "checkout"}
    alert = {"status": "firing", "labels": labels, "startsAt": start.isoformat()}
    server.request("/api/alerts/alertmanager", {"alerts": [alert]}, server.create_token("ingest"))


def timed(ask: Callable[[], list[list[Any]]], expected: list[list[Any]]) -> float:
    """Returns the median time in milliseconds, and fails on a wrong answer."""
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        rows = ask()
        times.append(1000 * (time.perf_counter() - started))
        if rows != expected or not rows:
            raise Failure(f"The answers differ: {rows} and {expected}")
    return median(times)


def measure(rows: int, folder: Path) -> bool:
    path = folder / "orders.parquet"
    end = int(time.time())
    span = DAYS * 86_400_000
    say(f"Writing {rows:,} rows")
    chdb.query(ORDERS.format(path=path, start=end * 1000 - span, span=span, rows=rows))
    opened = datetime.fromtimestamp(end - INCIDENT_MINUTES * 60, UTC)
    period = {"start": f"{opened:%F %T}", "end": f"{datetime.fromtimestamp(end, UTC):%F %T}"}

    def ask_peer() -> list[list[Any]]:
        reply = chdb.query(QUERY.format(table=f"file('{path}')", **period), "JSONCompact")
        return [[plan, int(count), float(amount)] for plan, count, amount in json.loads(reply.bytes())["data"]]

    sent: list[int] = []
    with ranges_of(path, folder, sent) as url:
        tables = {"remote": url, "local": str(path)}
        sections = [f'[tables.{name}]\nparquet = "{at}"\ntime_column = "placed_at"\n' for name, at in tables.items()]
        (folder / "sitrep.toml").write_text("".join(sections))
        settings = {"SITREP_CONFIG": str(folder / "sitrep.toml"), "SSL_CERT_FILE": str(folder / "cert.pem")}
        with serving(folder / "data", settings) as server:
            open_incident(server, opened)

            def ask(table: str) -> list[list[Any]]:
                result = json.loads(server.call_tool("query_data", {"sql": QUERY.format(table=table, **period)}))
                if "rows" not in result:
                    raise Failure(str(result))
                return list(result["rows"])

            expected = ask_peer()
            remote = timed(lambda: ask("remote"), expected)
            local = timed(lambda: ask("local"), expected)
            peer = timed(ask_peer, expected)

    size, fetched = path.stat().st_size, sum(sent) / RUNS
    print(f"{hardware()}\nThe file: {rows:,} rows, {size / MB:,.0f} MB. The answers agree with ClickHouse's.")
    print(f"Fetched: {fetched / MB:.1f} MB in {len(sent) // RUNS} requests, {fetched / size:.2%} (target: under 2%).")
    print(f"Over HTTPS: {remote:.0f} ms.")
    print(f"From disk: {local:.0f} ms, {local / peer:.1f} times ClickHouse's {peer:.0f} ms.")
    return fetched / size < TARGET_SHARE


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-parquet", description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    rows = parser.parse_args().rows
    TARGET.mkdir(exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=TARGET, prefix="bench-parquet-") as folder:
            is_met = measure(rows, Path(folder))
    except Failure as failure:
        sys.exit(str(failure))
    sys.exit(0 if is_met else "The query fetched too much.")


if __name__ == "__main__":
    main()
