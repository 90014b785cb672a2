import cv2

from crackgauge_core.parallel import map_in_order


def test_results_are_ordered_and_prefetch_is_bounded():
    items = iter(range(1000))
    results = map_in_order(lambda value: value * value, items)
    assert [next(results) for _ in range(5)] == [0, 1, 4, 9, 16]
    assert next(items) < 40


def test_opencv_thread_count_is_limited_and_then_restored():
    original_thread_count = cv2.getNumThreads()
    assert list(map_in_order(lambda _: cv2.getNumThreads(), range(2))) == [1, 1]
    assert cv2.getNumThreads() == original_thread_count
