"""Whether two answers agree: exactly for counts and ids, and within the sketches' error for quantiles."""

from collections.abc import Iterator

from .questions import QUANTILES, TRACE_SEARCHES, Answer, Plan, Row, Timed

# Both sketches promise 1%. The rest is for rounding.
SKETCH_ERROR = 0.0101
NANOSECOND_IN_MS = 1e-6


def disagreements(plan: Plan, ours: list[Timed], theirs: list[Timed], exact: dict[str, list[list[Row]]]) -> list[str]:
    found = []
    for our, their in zip(ours, theirs, strict=True):
        kind = our["kind"]
        questions = [question for question in plan["questions"] if question["kind"] == kind]
        for index, (question, a, b) in enumerate(zip(questions, our["answers"], their["answers"], strict=True)):
            if kind in QUANTILES:
                faults = [*off("Sitrep", a, exact[kind][index]), *off("the peer", b, exact[kind][index])]
            else:
                faults = list(differences(kind, a, b))
            found += [f"{question}: {fault}" for fault in faults[:1]]
    return found


def off(engine: str, answer: Answer, exact: list[Row]) -> Iterator[str]:
    given = {period: p95 for period, p95 in answer["rows"]}
    if unshared := given.keys() ^ {period for period, _, _ in exact}:
        yield f"{engine} and the spans differ on whether the period or group {min(unshared)} has requests"
        return
    for period, low, high in exact:
        least, most = low * (1 - SKETCH_ERROR) - NANOSECOND_IN_MS, high * (1 + SKETCH_ERROR) + NANOSECOND_IN_MS
        if not least <= given[period] <= most:
            yield f"{engine} gives {given[period]} ms at {period}, and the spans give {low} to {high}"


def differences(kind: str, ours: Answer, theirs: Answer) -> Iterator[str]:
    (our_total, our_rows), (their_total, their_rows) = comparable(kind, ours), comparable(kind, theirs)
    if our_total != their_total or len(our_rows) != len(their_rows):
        yield f"Sitrep lists {len(our_rows)} of {our_total}, and the peer {len(their_rows)} of {their_total}"
    for a, b in zip(our_rows, their_rows):
        if a != b:
            yield f"Sitrep lists {a} where the peer lists {b}"


def comparable(kind: str, answer: Answer) -> tuple[int, list[Row]]:
    """Takes out what the question leaves open."""
    total, rows = answer["total"], answer["rows"]
    if kind == "trace":
        # In any order, and a span that was sent twice is one span.
        spans = sorted(map(list, set(map(tuple, rows))))
        return len(spans), spans
    if kind in ("pod-errors", *QUANTILES):
        return total, sorted(rows)
    if kind in TRACE_SEARCHES:
        return total, rows
    # Logs of the same instant come in any order, so the limit may keep any of those at the oldest.
    cut = rows[-1][0] if total > len(rows) > 0 else None
    return total, sorted([time, "" if time == cut else span] for time, span in rows)
