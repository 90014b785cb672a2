"""Iteration with a view of the following items."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def iter_with_lookahead(items: Iterable[_Item], lookahead_count: int) -> Iterator[tuple[_Item, tuple[_Item, ...]]]:
    """Yield each item with the next `lookahead_count` items, or fewer at the end."""
    pending_items: deque[_Item] = deque()
    for item in items:
        pending_items.append(item)
        if len(pending_items) > lookahead_count:
            yield pending_items.popleft(), tuple(pending_items)
    while pending_items:
        yield pending_items.popleft(), tuple(pending_items)
