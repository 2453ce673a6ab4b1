"""Keep termination signals from interrupting a short critical section."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def defer_termination() -> Iterator[None]:
    """Deliver SIGINT, SIGTERM and SIGHUP only after the block. Handlers can be set in the main thread only."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    previous_handlers = {
        number: signal.signal(number, lambda number, _frame: received.append(number)) for number in _TERMINATION_SIGNALS
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        for received_number in received:
            signal.raise_signal(received_number)
