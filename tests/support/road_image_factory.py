"""Create road tiles without a drive."""

from edge.store.reader import Store
from edge.store.records import Progress, SurveyMetadata
from edge.store.road_image import RoadImage, encode_tiles
from edge.store.writer import EditionWriter


def create_road_tiles(gray_image, from_m, left_m, mm_per_px, camera_index=0):
    """The bottom left corner of `gray_image` is at (`from_m`, `left_m`)."""
    return list(encode_tiles(gray_image, from_m, left_m, mm_per_px, camera_index))


def write_road_image(root, *tile_batches):
    """Write each batch to its own part."""
    writer = EditionWriter(root, SurveyMetadata("s"), "001")
    for tiles in tile_batches:
        writer.add_records(*tiles)
        writer.commit(Progress())
        writer.seal_parts()
    store = Store(root)
    return RoadImage(store, store.surveys()[0])
