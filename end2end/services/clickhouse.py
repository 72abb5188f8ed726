"""The real ClickHouse engine behind a stand-in for its HTTP server, on loopback. It prints its address, and ends with its stdin.

`POST /` runs a query as the user reader, whose password is test-only. `POST /v1/SIGNAL` stores OTLP in the database otel,
as the exporter would. `POST /admin` runs any statement. `GET /busy` gives the seconds that the engine has worked.
"""

import argparse
import base64
import json
import os
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session
from exporter import Exporter

CREDENTIAL = "Basic " + base64.b64encode(b"reader:test-only").decode()

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--year", type=int, choices=[2023, 2024, 2026], help="make the exporter's tables of that year")
parser.add_argument("--json", action="store_true", help="with JSON columns for attributes")
arguments = parser.parse_args()

session, one_at_a_time, busy = Session(str(arguments.folder)), threading.RLock(), [0.0]
exporter = Exporter(arguments.year, arguments.json)


def run(sql: str, output: str = "TabSeparated", parameters: dict[str, str] | None = None) -> bytes:
    with one_at_a_time:
        started = time.perf_counter()
        try:
            return bytes(session.query(sql, output, params=parameters or {}).bytes())
        finally:
            busy[0] += time.perf_counter() - started


def store(signal: str, body: bytes) -> bytes:
    tables = defaultdict(list)
    for table, row in getattr(exporter, signal)(body):
        tables[table].append(json.dumps(row))
    for table, rows in tables.items():
        run(f"INSERT INTO otel.{table} FORMAT JSONEachRow " + "\n".join(rows))
    return b""


def query(sql: str, options: dict[str, str]) -> bytes:
    """The engine takes no settings from an address, so they are put after the query."""
    parameters = {name[6:]: value for name, value in options.items() if name.startswith("param_")}
    of_http = ("default_format", "wait_end_of_query")
    settings = [
        f"{name} = {value!r}" for name, value in options.items() if name[:6] != "param_" and name not in of_http
    ]
    with one_at_a_time:
        # The parser needs this one before it gets to the query's end.
        session.query(f"SET max_query_size = {options.get('max_query_size', 'DEFAULT')}")
        return run(f"{sql}\nSETTINGS {', '.join(settings)}", options["default_format"], parameters)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, status: int, body: bytes) -> None:
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def do_GET(self) -> None:
        self.reply(200, str(busy[0]).encode())

    def do_POST(self) -> None:
        address, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            if address.path.startswith("/v1/"):
                self.reply(200, store(address.path[4:], body))
            elif address.path == "/admin":
                self.reply(200, run(body.decode()))
            elif self.headers.get("authorization") != CREDENTIAL:
                self.reply(403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
            else:
                self.reply(200, query(body.decode(), dict(parse_qsl(address.query, keep_blank_values=True))))
        except RuntimeError as error:
            print(str(error)[:1500], file=sys.stderr)
            self.reply(500, str(error).encode())

    def log_message(self, *_: object) -> None:
        pass


if arguments.year:
    run("CREATE DATABASE otel")
    for name, definition in exporter.tables().items():
        run(f"CREATE TABLE otel.{name} {definition}")
    if not arguments.json:
        run("""CREATE MATERIALIZED VIEW otel.fill_ids TO otel.otel_traces_trace_id_ts AS
            SELECT TraceId, min(Timestamp) AS Start, max(Timestamp) AS End FROM otel.otel_traces GROUP BY TraceId""")

server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
os._exit(0)
