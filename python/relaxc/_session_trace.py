"""A session's profile, in the format of Chrome's trace viewer and Perfetto."""

import json
import os
import threading
import time
from pathlib import Path
from typing import Any

MOST_EVENTS = 1_000_000


class Trace:
    """Times are in nanoseconds of the monotonic clock, which built models use too."""

    def __init__(self, prefix: str) -> None:
        self.wall_start = time.time_ns()
        self.start = time.monotonic_ns()
        date = time.strftime("%Y-%m-%d_%H-%M-%S")
        self._path = f"{prefix}_{date}_{self.wall_start // 10**6 % 1000:03}.json"
        self._events: list[dict[str, Any]] | None = []

    def add(self, category: str, name: str, start: int, end: int, **details: Any) -> None:
        events = self._events
        if events is None or len(events) >= MOST_EVENTS:
            return
        thread = {"pid": os.getpid(), "tid": threading.get_native_id()}
        times = {"ts": (start - self.start) // 1000, "dur": (end - start) // 1000}
        events.append({"cat": category, "name": name, "ph": "X", "args": details} | thread | times)

    def add_kernel(self, name: str, source: str, start: int, end: int, flops: float) -> None:
        details = {"op_name": name, "provider": "relaxc", "source": source, "flops": flops}
        self.add("Node", f"{name}_kernel_time", start, end, **details)

    def finish(self) -> str:
        """Writes the file and gives its name; after that, does nothing and gives ""."""
        if self._events is None:
            return ""
        lines = ",\n".join(map(json.dumps, self._events))
        Path(self._path).write_text(f"[\n{lines}\n]\n")
        self._events = None
        return self._path
