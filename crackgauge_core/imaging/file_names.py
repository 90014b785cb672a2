"""Collision-free names for the output files of a batch of images."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path


def generate_output_names(image_paths: Sequence[Path]) -> list[str]:
    """Return one file stem per path, unique among distinct paths even on a case-insensitive file system.

    A unique stem is used unchanged. Otherwise the name is DIRECTORY_STEM_SUFFIX, plus a counter if that collides too.
    """
    unique_paths = list(dict.fromkeys(image_paths))
    stem_counts = Counter(path.stem.casefold() for path in unique_paths)
    name_counts = Counter(stem for stem, count in stem_counts.items() if count == 1)
    names = {}
    for path in unique_paths:
        name = path.stem
        if stem_counts[name.casefold()] > 1:
            base_name = f"{path.absolute().parent.name}_{path.stem}_{path.suffix[1:]}"
            name = base_name
            while name.casefold() in name_counts:
                name_counts[base_name.casefold()] += 1
                name = f"{base_name}_{name_counts[base_name.casefold()]}"
            name_counts[name.casefold()] += 1
        names[path] = name
    return [names[path] for path in image_paths]
