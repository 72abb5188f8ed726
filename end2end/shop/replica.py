"""`orders` as one process that reports its own CPU. SIGUSR2 makes it burn a core, and the next makes it stop."""

import os
import signal
import threading
import time
from hashlib import pbkdf2_hmac
from importlib import import_module

from flask import Flask
from opentelemetry.instrumentation.auto_instrumentation import initialize

# About half a second's work.
ROUNDS = 2_000_000

# After gunicorn's fork: under `opentelemetry-instrument`, a worker's process metrics are those of its idle master.
initialize()
app: Flask = import_module("orders").app
hot = threading.Event()
busy = threading.Lock()


def burn() -> None:
    while hot.wait():
        with busy:
            # Hashing frees the interpreter's lock. A plain loop would starve the SDK until it lost its metrics.
            pbkdf2_hmac("sha256", b"runaway", b"job", ROUNDS)
        # The requests that have been waiting get their turn.
        time.sleep(0.01)


@app.before_request
def wait_for_turn() -> None:
    with busy:
        pass


def toggle(*_: object) -> None:
    if hot.is_set():
        hot.clear()
    else:
        hot.set()


threading.Thread(target=burn, daemon=True).start()
signal.signal(signal.SIGUSR2, toggle)
print(f"Process {os.getpid()} takes orders.", flush=True)
