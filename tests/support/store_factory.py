"""Create, compare and corrupt small stores."""

import hashlib
import random

from edge.store.parts import list_parts
from edge.store.records import CrackImage, Progress, RetainedFrame, SurveyMetadata, TrackPoint
from edge.store.writer import EditionWriter, create_edition_name


def write_survey(root, survey="van1-0001", frame_size_bytes=50_000, finished=True):
    generate_bytes = random.Random(survey).randbytes
    writer = EditionWriter(root, SurveyMetadata(survey), create_edition_name(root, survey))
    writer.add_records(TrackPoint(0, 0, 8.5, 47.4, 1.0), CrackImage(1, generate_bytes(20_000), b"", 1.0))
    writer.add_records(RetainedFrame(0, 0, 0.0, image_bytes=generate_bytes(frame_size_bytes)))
    writer.commit(Progress(0, 1, 0, 1, 0.0, 1.0, finished=finished))
    return writer


def hash_store_files(root):
    files = (path for path in root.glob("*/*/*") if path.suffix in (".sqlite", ".json") and "-open." not in path.name)
    return {path.relative_to(root).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def list_sent_kinds(root):
    return sorted(part.kind for part in list_parts(root) if part.read_receipts())


def find_part(root, kind):
    return next(part for part in list_parts(root) if part.kind == kind)


def flip_bit(content):
    center = len(content) // 2
    return content[:center] + bytes([content[center] ^ 1]) + content[center + 1 :]


def corrupt_file(path):
    path.write_bytes(flip_bit(path.read_bytes()))


ALL_KINDS = ["frames", "pictures", "results"]
