"""Grouping of a survey's events by trigger. The events of one trigger are consecutive, and one is from each camera."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from edge.survey.frames import CaptureEvent, Frame

ItemT = TypeVar("ItemT")

# Between the timestamps of one trigger's frames. A camera's own timestamps have more error than the trigger's.
MAX_SPREAD_NS = 5_000_000
MAX_SPREAD_AT_EQUAL_DISTANCE_NS = 50_000_000


class _EventKey(NamedTuple):
    camera_index: int
    has_image: bool
    time_ns: int
    wheel_distance_m: float | None


def group_by_trigger(
    items: Iterable[ItemT], get_event: Callable[[ItemT], CaptureEvent | Frame], camera_count: int
) -> Iterator[list[ItemT]]:
    """Yield the items of each trigger, as soon as all cameras have one. Status events form groups of their own."""
    group: list[ItemT] = []
    for item in items:
        if group and not _is_same_trigger(
            [_create_key(get_event(member)) for member in group], _create_key(get_event(item))
        ):
            yield group
            group = []
        group.append(item)
        if len(group) == camera_count:
            yield group
            group = []
    if group:
        yield group


def _create_key(event: CaptureEvent | Frame) -> _EventKey:
    has_image = event.load_image is not None
    if isinstance(event, Frame):
        return _EventKey(
            event.camera_index, has_image or event.is_stationary, event.pose.time_ns, event.wheel_distance_m
        )
    return _EventKey(event.camera_index, has_image, event.timestamp_ns, event.distance_m)


def _is_same_trigger(members: list[_EventKey], key: _EventKey) -> bool:
    first_key = members[0]
    has_equal_distance = key.wheel_distance_m is not None and key.wheel_distance_m == first_key.wheel_distance_m
    max_spread_ns = MAX_SPREAD_AT_EQUAL_DISTANCE_NS if has_equal_distance else MAX_SPREAD_NS
    return (
        all(member.camera_index != key.camera_index for member in members)
        and key.has_image == first_key.has_image
        and abs(key.time_ns - first_key.time_ns) <= max_spread_ns
    )
