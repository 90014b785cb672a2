"""Read the results of a store that has one survey."""

from edge.store.reader import Store
from edge.store.records import CrackImage, Profile, StoredCrack


def read_survey(root):
    (survey,) = Store(root).surveys()
    return survey


def read_results(root):
    """Return the cracks, profiles and images of the current edition."""
    records = [
        list(Store(root).records(read_survey(root), record_type)) for record_type in (StoredCrack, Profile, CrackImage)
    ]
    assert all(records)
    return records


def read_widths(root):
    return [crack.width_mean_mm for crack in read_results(root)[0]]
