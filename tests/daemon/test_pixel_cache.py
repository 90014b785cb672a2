"""The cache of live frames' pixels."""

import cv2
import numpy as np

from crackgauge_core.imaging.image_io import decode_image
from edge.daemon.pixel_cache import PixelCache


def create_entry(seed):
    image = np.random.default_rng(seed).integers(100, 140, (256, 256), np.uint8)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 30])[1].tobytes(), image


def test_each_entry_is_returned_once_and_then_decoded():
    cache = PixelCache()
    jpeg, image = create_entry(0)
    for entry in (create_entry(1), (jpeg, image), (jpeg, image)):
        cache.add_image(*entry)
    assert cache.pop_or_decode_image(bytes(bytearray(jpeg))) is image
    assert cache.pop_or_decode_image(jpeg) is image
    assert np.array_equal(cache.pop_or_decode_image(jpeg), decode_image(jpeg))


def test_oldest_entries_are_evicted_above_capacity():
    entries = [create_entry(seed) for seed in range(5)]
    cache = PixelCache(capacity_bytes=sum(len(jpeg) + image.nbytes for jpeg, image in entries[-2:]))
    for entry in entries:
        cache.add_image(*entry)
    assert [cache.pop_or_decode_image(jpeg) is image for jpeg, image in entries] == [False, False, False, True, True]


def test_read_only_mosaic_is_demosaiced_like_a_decoded_one():
    mosaic = np.tile(np.array([[60, 120], [120, 80]], np.uint8), (32, 32))
    mosaic.flags.writeable = False
    cache = PixelCache()
    cache.add_image(b"jpeg", mosaic)
    assert cache.pop_or_decode_image(b"jpeg").shape == (64, 64, 3)
