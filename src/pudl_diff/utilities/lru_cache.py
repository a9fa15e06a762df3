"""A least-recently-used cache whose capacity is in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any


class LruCache:
    """Keeps at most `capacity_bytes`, or a single larger entry. Any thread may use it."""

    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.size_bytes = 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get[T](self, key: Hashable, size_bytes: int, load: Callable[[], T]) -> T:
        """Return the entry for `key`, and call `load` for it if it is not cached."""
        with self._lock:
            if key not in self._entries:
                while self._entries and self.size_bytes + size_bytes > self.capacity_bytes:
                    self.size_bytes -= self._entries.popitem(last=False)[1][1]
                self._entries[key] = load(), size_bytes
                self.size_bytes += size_bytes
            self._entries.move_to_end(key)
            value: T = self._entries[key][0]
        return value
