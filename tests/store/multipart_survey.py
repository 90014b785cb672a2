"""A small survey whose records span several parts of each kind."""

from contextlib import closing

from edge.store.parts import list_parts
from edge.store.records import (
    CrackImage,
    Gap,
    Progress,
    RetainedFrame,
    SurveyMetadata,
)
from edge.store.writer import EditionWriter


def write_multipart_survey(root, steps=range(3), is_finished=True, metadata=None, edition="001"):
    """Write one part of each kind per step, with 10 m of road, a gap, an image and a frame."""
    with closing(EditionWriter(root, metadata or SurveyMetadata("s"), edition)) as writer:
        for step in steps:
            writer.add_records(Gap(10 * step + 1, 10 * step + 2, "x"), CrackImage(step, b"p", b"", None))
            writer.add_records(RetainedFrame(step, 0, 0.0, image_bytes=b"f"))
            is_last_step = step == steps[-1]
            writer.commit(
                Progress(step, from_m=0, to_m=10 * step + 10, finished=is_finished and is_last_step), b"%d" % step
            )
            if not is_last_step:
                writer.seal_parts()


def list_parts_of_kind(root, kind):
    return [part for part in list_parts(root) if part.kind == kind]
