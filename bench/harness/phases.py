"""Each phase measures some rows of the table. The targets are here."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import geometric_mean, median, quantiles
from typing import Any

from . import answers, peer, peer_queries
from .metrics.comparison import Comparison, Options
from .programs import Failure, Work, say, time_page
from .questions import BY_ATTRIBUTE, TITLES, Plan, Timed
from .report import MB, Figure, Report
from .server import SENDERS, serving

PEER = "ClickHouse"
SETTLE_SECONDS = 5
# That of a tool's result when no limit is given, as in docs/tools.md.
RESULT_BUDGET = 4_000


@dataclass
class Run:
    work: Work
    report: Report
    # The arguments of `sitrep-bench generate`.
    source: list[str]
    # Changes whenever the data would.
    data_key: str
    reuse: bool
    metrics_options: Options
    store_is_ready: bool = False

    @cached_property
    def plan(self) -> Plan:
        if not self.recall("data", self.data_key):
            say("Making the data")
            self.work.forget("data")
            self.work.keep("data", self.data_key, self.work.rust("generate", *self.source))
        plan: Plan = json.loads((self.work.folder / "plan.json").read_text())
        self.report.notes.append(
            f"Data: {plan['spans']:,} spans in {plan['traces']:,} traces and {plan['logs']:,} logs, "
            f"from {plan['services']} services in {plan['batches']:,} OTLP requests."
        )
        return plan

    @property
    def plan_key(self) -> str:
        """The plan is drawn from the data, so it also changes when the generator does."""
        return hashlib.sha256(json.dumps([self.data_key, self.plan]).encode()).hexdigest()

    def recall(self, name: str, key: str) -> Any:
        return self.work.recall(name, key) if self.reuse else None

    @cached_property
    def peer(self) -> peer.Figures:
        method = b"".join(Path(path).read_bytes() for path in (peer.SCHEMA, peer.__file__, peer_queries.__file__))
        key = self.plan_key + hashlib.sha256(method).hexdigest()
        figures: peer.Figures | None = self.recall("peer", key)
        if figures:
            self.report.notes.append(f"{PEER} was NOT run: its figures are reused from {figures['measured']}.")
        else:
            say(f"Loading and timing {PEER}")
            figures = peer.measure(self.work, self.plan)
            self.work.keep("peer", key, figures)
        self.check_count(PEER, figures["spans"], figures["logs"])
        self.report.notes.append(
            f"{PEER} {figures['version']} loaded in {figures['load_seconds']:.1f} s. Its final merges took "
            f"{figures['merge_seconds']:.1f} s more, which its rate leaves out. "
            f"It takes {figures['empty_query_ms']:.1f} ms over SELECT 1."
        )
        return figures

    def load_store(self) -> Any:
        key = self.plan_key
        say("Loading Sitrep")
        self.work.forget("store")
        loaded = self.work.rust("load")
        self.work.keep("store", key, loaded)
        self.check_count("Sitrep", loaded["spans"], loaded["logs"])
        self.store_is_ready = True
        return loaded

    def ensure_store(self) -> None:
        if not self.store_is_ready:
            if self.recall("store", self.plan_key):
                self.report.notes.append("Sitrep was asked about the store that an earlier run loaded.")
                self.store_is_ready = True
            else:
                self.load_store()

    def time_brief(self, store: str) -> Figure:
        self.ensure_store()
        say("Timing the brief")
        timed = self.work.rust("brief", "--store", store)
        self.report.notes.append(f"The brief on {store} sampled {timed['traces']:,} traces: {timed['summary']}")
        return Figure(median(timed["ms"]), "ms")

    def ask(self) -> list[Timed]:
        self.ensure_store()
        say("Timing Sitrep's queries")
        timed: list[Timed] = self.work.rust("queries")
        return timed

    def check_count(self, engine: str, spans: int, logs: int) -> None:
        if (spans, logs) != (self.plan["spans"], self.plan["logs"]):
            self.report.disagreements.append(f"{engine} stored {spans:,} spans and {logs:,} logs.")

    def empty_folder(self, name: str) -> Path:
        shutil.rmtree(self.work.folder / name, ignore_errors=True)
        return self.work.folder / name


def rate(spans: int, seconds: float) -> Figure:
    return Figure(spans / seconds, "spans/s")


def typical(timed: Timed) -> Figure:
    return Figure(median(timed["ms"]), "ms")


def load(run: Run) -> None:
    theirs, ours, spans = run.peer, run.load_store(), run.plan["spans"]
    rates = rate(spans, ours["seconds"]), rate(spans, theirs["load_seconds"])
    run.report.compare("Load, from OTLP protobuf", *rates, PEER, "at least", 0.7)
    sizes = Figure(ours["bytes"] / MB, "MB"), Figure(sum(theirs["bytes"].values()) / MB, "MB")
    run.report.compare("Bytes on disk, spans and logs", *sizes, PEER, "at most", 0.75)


def size(run: Run) -> None:
    tables, spans = run.peer["bytes"], run.plan["spans"]
    say("Loading Sitrep with the spans alone")
    ours = Figure(run.work.rust("load", "--spans-only")["bytes"] / spans, "bytes a span")
    run.empty_folder("store-spans")
    theirs = Figure(sum(size for table, size in tables.items() if table != "otel_logs") / spans, "bytes a span")
    run.report.compare("Bytes on disk, spans alone", ours, theirs, PEER, "at most", 1.5)
    shares = ", ".join(f"{table} {size / spans:.1f}" for table, size in tables.items())
    run.report.notes.append(f"{PEER}'s bytes a span, by table: {shares}.")


def compare_kinds(report: Report, pairs: dict[str, tuple[Figure, Figure]], mean_target: float) -> None:
    for kind, pair in pairs.items():
        report.compare(TITLES[kind], *pair, PEER, "at most", 1)
    our_mean, their_mean = (Figure(geometric_mean(one.value for one in side), "ms") for side in zip(*pairs.values()))
    report.compare(f"Geometric mean of these {len(pairs)}", our_mean, their_mean, PEER, "at most", mean_target)


def queries(run: Run) -> None:
    theirs, ours = run.peer["queries"], run.ask()
    pairs = {our["kind"]: (typical(our), typical(their)) for our, their in zip(ours, theirs, strict=True)}
    search = pairs.pop("log-search", None)
    by_attribute = {kind: pairs.pop(kind) for kind in BY_ATTRIBUTE if kind in pairs}
    compare_kinds(run.report, pairs, 0.1)
    if search:
        run.report.compare(TITLES["log-search"], *search, PEER, "at most", 0.5)
    if by_attribute:
        compare_kinds(run.report, by_attribute, 0.5)
    faults = answers.disagreements(run.plan, ours, theirs, run.peer["exact"])
    run.report.disagreements += faults
    asked = len(run.plan["questions"])
    empty = sum(answer["total"] == 0 for timed in ours for answer in timed["answers"])
    run.report.notes.append(f"{asked - len(faults)} of {asked} answers agree. Questions that matched nothing: {empty}.")


def brief(run: Run) -> None:
    run.report.limit("A brief of 15 minutes", run.time_brief("store"), 1_000)


def dashboard(run: Run) -> None:
    _ = run.plan
    say("Loading 24 hours")
    hours = run.work.rust("day")
    say("Timing the dashboard")
    timed = run.work.rust("dashboard")
    spans, logs = sum(hour["spans"] for hour in hours), sum(hour["logs"] for hour in hours)
    run.report.notes.append(
        f"The dashboard read {spans:,} spans and {logs:,} logs. {timed['empty']} of its panels matched nothing."
    )
    run.report.limit("Twenty panels over 24 hours", Figure(median(timed["ms"]), "ms"), 1_000)


def history(run: Run) -> None:
    spans, logs = run.plan["spans"], run.plan["logs"]
    say("Loading ten times the history")
    tenths = run.work.rust("history")
    if any((tenth["spans"], tenth["logs"]) != (spans, logs) for tenth in tenths):
        run.report.disagreements.append(f"Sitrep did not store each tenth of the history whole: {tenths}")
    once, tenfold = run.ask(), run.work.rust("queries", "--store", "store-history")
    for small, large in zip(once, tenfold, strict=True):
        title = TITLES[small["kind"]].lower()
        run.report.compare(f"10x history: {title}", typical(large), typical(small), "1x", "at most", 1.5)
        for a, b in zip(small["answers"], large["answers"], strict=True):
            if answers.comparable(small["kind"], a) != answers.comparable(small["kind"], b):
                run.report.disagreements.append(f"With ten times the history, {title} gives {b} instead of {a}")
    briefs = run.time_brief("store-history"), run.time_brief("store")
    run.report.compare("10x history: the brief", *briefs, "1x", "at most", 1.5)
    first, last = tenths[0], tenths[-1]
    rates = rate(spans, last["seconds"]), rate(spans, first["seconds"])
    run.report.compare("10x history: load of the last tenth", *rates, "first", "at least", 0.8)
    peaks = Figure(last["peak_memory"] / MB, "MB"), Figure(first["peak_memory"] / MB, "MB")
    run.report.compare("10x history: peak memory", *peaks, "first", "at most", 1.25)


def memory(run: Run) -> None:
    spans, folder = run.plan["spans"], run.empty_folder("store-served")
    say("Sending the data to sitrep serve")
    with serving(folder) as server:
        time.sleep(SETTLE_SECONDS)
        empty = server.memory("VmRSS")
        seconds = server.send(run.work.folder / "batches.bin")
        time.sleep(SETTLE_SECONDS)
        peak, after = server.memory("VmHWM"), server.memory("VmRSS")
    with serving(folder) as server:
        time.sleep(SETTLE_SECONDS)
        restarted = server.memory("VmRSS")
    shutil.rmtree(folder)
    run.report.limit("Memory, idle", Figure(max(empty, restarted) / MB, "MB"), 60)
    run.report.limit("Memory, peak at full load", Figure(peak / MB, "MB"), 400)
    run.report.notes.append(
        f"Over OTLP/HTTP on {SENDERS} connections the server acknowledged {rate(spans, seconds)}. It held "
        f"{empty / MB:.0f} MB when empty, {after / MB:.0f} MB {SETTLE_SECONDS} s after the load, and "
        f"{restarted / MB:.0f} MB when started on the loaded data."
    )


def trace(run: Run) -> None:
    say("Opening a large trace")
    large, folder = run.work.rust("large-trace"), run.empty_folder("store-served")
    with serving(folder) as server:
        server.send(Path(large["file"]))
        time.sleep(SETTLE_SECONDS)
        result = server.call_tool("get_trace", {"trace_id": large["trace_id"]})
        if json.loads(result).get("span_count") != large["spans"]:
            raise Failure(f"get_trace does not count {large['spans']:,} spans: {result}")
        times = time_page(server.sign_in_link, server.address(f"/explore?tab=traces&trace={large['trace_id']}"))
    shutil.rmtree(folder)
    title = f"A trace of {large['spans']:,} spans"
    run.report.limit(f"{title}: usable page", Figure(median(times["usable_ms"]), "ms"), 2_000)
    run.report.limit(f"{title}: get_trace", Figure(len(result), "characters"), RESULT_BUDGET)
    run.report.notes.append(f"Selecting a span of the large trace then takes {median(times['select_ms']):.0f} ms.")


def approvals(run: Run) -> None:
    _ = run.plan
    say("Timing approvals")
    timed = run.work.rust("approvals")
    busy, idle, intake = timed["busy_ms"], timed["idle_ms"], timed["intake"]
    medians = Figure(median(busy), "ms"), Figure(median(idle), "ms")
    run.report.compare("Approving while intake runs flat out", *medians, "idle", "at most", 3)
    run.report.notes.append(
        f"The p95 of {len(busy)} approvals is {quantiles(busy, n=20)[-1]:.1f} ms beside an intake of "
        f"{rate(intake['spans'], intake['seconds'])}, and {quantiles(idle, n=20)[-1]:.1f} ms when idle."
    )


def metrics(run: Run) -> None:
    Comparison(run.work.folder, run.report, run.metrics_options).run()


PHASES: dict[str, Callable[[Run], None]] = {
    phase.__name__: phase
    for phase in (load, size, queries, brief, dashboard, history, memory, trace, approvals, metrics)
}
