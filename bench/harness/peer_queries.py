"""The questions in ClickHouse's SQL. Where a kind has several wordings, all are timed and the fastest counts."""

from collections.abc import Iterator

from .questions import QUANTILES, TRACE_SEARCHES, Answer, Question, Row

SECOND = 10**9


def quoted(text: str | None) -> str:
    return "'" + (text or "").replace("\\", "\\\\").replace("'", "\\'") + "'"


def wordings(question: Question) -> list[str]:
    kind = question["kind"]
    if kind in ("route-latency", "pod-errors"):
        return list(grouped_requests(question))
    if kind in QUANTILES:
        return list(quantiles(question))
    if kind in TRACE_SEARCHES:
        return list(trace_search(question))
    return list(one_trace(question) if kind == "trace" else log_search(question))


def periods(question: Question) -> tuple[int, int]:
    """Where the first period starts, and how long each is."""
    start, length = question["start"], question["end"] - question["start"]
    return (start, 60) if question["kind"] == "series" else (start - length, length)


def quantiles(question: Question) -> Iterator[str]:
    start, length = periods(question)
    rows = f"""service_minutes WHERE ServiceName = {quoted(question["service"])} AND Request = true
        AND Minute >= {start} AND Minute < {question["end"]}"""
    period = "toUInt32(Minute)" if length == 60 else f"if(Minute < {start + length}, {start}, {start + length})"
    sql = f"SELECT {period} AS Period, quantileDDMerge(0.01, 0.95)(Durations) / 1e6 FROM {rows} GROUP BY Period"
    yield sql
    yield f"{sql} SETTINGS max_threads = 1"


def requests(question: Question, start: int) -> str:
    return f"""otel_traces WHERE ServiceName = {quoted(question["service"])}
        AND isRequest(SpanKind, ParentSpanId, SpanAttributes)
        AND Timestamp >= toDateTime({start}) AND Timestamp < toDateTime({question["end"]})"""


def grouped_requests(question: Question) -> Iterator[str]:
    """One figure for each group, although Sitrep computes one for each minute too."""
    rows, key = requests(question, question["start"]), quoted(question["key"])
    if question["kind"] == "pod-errors":
        yield f"SELECT ResourceAttributes[{key}] AS Pod, count(), countIf(StatusCode = 'Error') FROM {rows} GROUP BY Pod"
        return
    for p95 in ("quantileDD(0.01, 0.95)", "quantileExactInclusive(0.95)"):
        yield f"SELECT SpanAttributes[{key}] AS Route, {p95}(Duration) / 1e6 FROM {rows} GROUP BY Route"


def exact_quantiles(question: Question) -> str:
    """From the spans themselves, the two neighbours that the usual definitions of a p95 choose between."""
    if question["key"]:
        start, group = question["start"], f"SpanAttributes[{quoted(question['key'])}]"
    else:
        start, length = periods(question)
        group = f"{start} + intDiv(toUInt32(Timestamp) - {start}, {length}) * {length}"
    return f"""
        SELECT Part, Sorted[intDiv(greatest(95 * (N - 1) - 1, 0), 100) + 1] / 1e6, Sorted[intDiv(95 * N + 99, 100)] / 1e6
        FROM (
            SELECT {group} AS Part, arraySort(groupArray(Duration)) AS Sorted, toInt64(count()) AS N
            FROM {requests(question, start)} GROUP BY Part)"""


def wanted_traces(question: Question) -> str:
    if question["kind"] == "failed":
        return "Failed"
    if question["kind"] == "slowest":
        return f"has(Services, xxHash32({quoted(question['service'])}))"
    return f"""Id IN (SELECT toFixedString(unhex(TraceId), 16) FROM otel_traces
        WHERE SpanAttributes[{quoted(question["key"])}] = {quoted(question["value"])}
            AND Timestamp >= toDateTime({question["start"]}) AND Timestamp < toDateTime({question["end"] + 600}))"""


def trace_search(question: Question) -> Iterator[str]:
    limit = question["limit"]
    wanted = wanted_traces(question)
    rows = f"""trace_summaries FINAL
        WHERE Start >= {question["start"] * SECOND} AND Start < {question["end"] * SECOND} AND {wanted}"""
    columns = "lower(hex(Id)), Start, End - Start, Failed, Root"
    top = f"ORDER BY End - Start DESC, Id LIMIT {limit}"
    yield f"SELECT count() OVER (), {columns} FROM {rows} {top}"
    yield f"SELECT (SELECT count() FROM {rows}), {columns} FROM {rows} {top}"
    yield f"""SELECT Total, lower(hex(Top.2)), Top.3, -Top.1, Top.4, Top.5 FROM (
        SELECT count() AS Total, groupArraySorted({limit})((Start - End, Id, Start, Failed, Root)) AS Top FROM {rows}
        ) ARRAY JOIN Top"""


def trace_times(trace: str) -> str:
    """The exporter's way to narrow a search for one trace."""
    return f"WITH (SELECT (min(Start), max(End) + 1) FROM otel_traces_trace_id_ts WHERE TraceId = {trace}) AS Times"


def one_trace(question: Question) -> Iterator[str]:
    trace = quoted(question["trace_id"])
    sql = f"""SELECT SpanId, toUnixTimestamp64Nano(Timestamp), Duration, ServiceName, ParentSpanId, SpanName, SpanKind,
            StatusCode, StatusMessage, ResourceAttributes, SpanAttributes, Events.Timestamp, Events.Name,
            Events.Attributes, Links.TraceId, Links.SpanId, Links.Attributes
        FROM otel_traces PREWHERE TraceId = {trace}"""
    yield sql
    yield f"{trace_times(trace)} {sql} AND Timestamp >= Times.1 AND Timestamp < Times.2"


def log_conditions(question: Question) -> list[str]:
    if question["key"]:
        return [f"LogAttributes[{quoted(question['key'])}] = {quoted(question['value'])}"]
    text = question["text"] or ""
    pattern = quoted("%" + text.lower().replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_") + "%")
    tests = [
        (f"positionCaseInsensitive(Body, {quoted(text)}) > 0", f"positionCaseInsensitive(value, {quoted(text)}) > 0"),
        (f"lower(Body) LIKE {pattern}", f"lower(value) LIKE {pattern}"),
    ]
    return [f"{in_body} OR arrayExists(value -> {in_value}, mapValues(LogAttributes))" for in_body, in_value in tests]


def log_search(question: Question) -> Iterator[str]:
    columns = """toUnixTimestamp64Nano(Timestamp), SpanId, TraceId, SeverityNumber, ServiceName, Body,
        ResourceAttributes, LogAttributes"""
    within = f"otel_logs WHERE TimestampTime >= {question['start']} AND TimestampTime < {question['end']}"
    newest = f"ORDER BY Timestamp DESC LIMIT {question['limit']}"
    if question["kind"] == "trace-logs":
        trace = quoted(question["trace_id"])
        sql = f"SELECT count() OVER (), {columns} FROM {within} AND TraceId = {trace}"
        yield f"{sql} {newest}"
        yield f"{trace_times(trace)} {sql} AND TimestampTime BETWEEN Times.1 - 60 AND Times.2 + 60 {newest}"
        return
    for condition in log_conditions(question):
        rows = f"{within} AND ({condition})"
        yield f"SELECT (SELECT count() FROM {rows}), {columns} FROM {rows} {newest}"
        # One pass over the text, and then the other columns of the newest rows alone.
        yield f"""
            WITH (SELECT (count(), groupArraySorted({question["limit"]})((-toUnixTimestamp64Nano(Timestamp),
                _part_starting_offset + _part_offset))) FROM {rows}) AS Found
            SELECT Found.1, {columns} FROM otel_logs
            WHERE _part_starting_offset + _part_offset IN (SELECT arrayJoin(Found.2).2) {newest}"""


def answer(kind: str, rows: list[Row]) -> Answer:
    """Keeps the columns that are compared. A search gives its total first in every row."""
    if kind in QUANTILES or kind in ("trace", "pod-errors"):
        return {"total": len(rows), "rows": [row[:4] for row in rows]}
    end = 5 if kind in TRACE_SEARCHES else 3
    return {"total": rows[0][0] if rows else 0, "rows": [row[1:end] for row in rows]}
