"""The kinds of question, and the shapes in which both halves of the benchmark exchange them."""

from typing import Any, TypedDict

TITLES = {
    "series": "Service series",
    "comparison": "Period comparison",
    "slowest": "Slowest traces",
    "failed": "Failed traces",
    "trace": "One trace",
    "trace-logs": "Logs of a trace",
    "log-search": "Substring search in logs",
    "route-latency": "p95 by route",
    "pod-errors": "Errors by pod",
    "user-traces": "Traces of one user",
    "attribute-logs": "Logs by attribute",
}
QUANTILES = ("series", "comparison", "route-latency")
TRACE_SEARCHES = ("slowest", "failed", "user-traces")
BY_ATTRIBUTE = ("route-latency", "pod-errors", "user-traces", "attribute-logs")

Row = list[Any]


class Question(TypedDict):
    kind: str
    start: int
    end: int
    service: str | None
    trace_id: str | None
    text: str | None
    key: str | None
    value: str | None
    limit: int


class Plan(TypedDict):
    spans: int
    logs: int
    traces: int
    services: int
    batches: int
    questions: list[Question]


class Answer(TypedDict):
    total: int
    rows: list[Row]


class Timed(TypedDict):
    """All the questions of one kind, as one engine answered them."""

    kind: str
    ms: list[float]
    answers: list[Answer]
