"""Read a store: an archive, or a vehicle's store while its daemon writes to it."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from loguru import logger

from crackgauge_core.errors import InputError
from edge.store.parts import QUARANTINE_DIRECTORY_NAME, Part, compute_file_md5, list_parts
from edge.store.records import (
    CrackImage,
    Gap,
    LaneMarking,
    Profile,
    Progress,
    RetainedFrame,
    RoadTile,
    StoredCrack,
    StripGap,
    SurveyMetadata,
    TrackPoint,
)
from edge.store.schema import TABLES
from edge.store.sql import RecordT, select_records, select_rows
from edge.store.strip_gaps import subtract_gaps

T = TypeVar("T")

BATCH_ROW_COUNT = 20_000
# Reprocessing does not write these.
_DRIVE_RECORD_TYPES = (Gap, StripGap, TrackPoint, RetainedFrame, RoadTile, LaneMarking)


@dataclass(frozen=True)
class Edition:
    name: str
    heading: SurveyMetadata
    progress: Progress
    parts: tuple[Part, ...]  # all kinds, without damaged results parts
    is_complete: bool  # no part is known to be damaged or missing


@dataclass(frozen=True)
class Survey:
    id: str
    drive: Edition  # the source of the track, the gaps and the retained frames
    results: Edition  # the source of the cracks; select another edition with `dataclasses.replace`
    editions: tuple[Edition, ...]  # oldest first


class _PartSummary(NamedTuple):
    metadata: SurveyMetadata
    progress: Progress
    crack_count: int


class Store:
    """Read access to a store, from any thread. A damaged part is skipped with a warning and added to `damaged`."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)
        if not self.root.is_dir():
            raise InputError(f"there is no store at {self.root}")
        self.damaged: dict[Part, str] = {}
        self._verified_parts: set[Part] = set()
        self._id_ranges: dict[Part, range] = {}

    def surveys(self, only: str = "*") -> list[Survey]:
        """Return the surveys whose id matches the glob `only`, oldest first. Verifies closed results parts."""
        surveys = []
        for survey_id, survey_parts in groupby(list_parts(self.root, only), lambda part: part.survey):
            editions = tuple(
                edition
                for name, parts in groupby(survey_parts, lambda part: part.edition)
                if (edition := self._read_edition(name, list(parts)))
            )
            if editions:
                surveys.append(_create_survey(survey_id, editions))
        return sorted(surveys, key=lambda survey: (survey.drive.progress.started_ns or 0, survey.id))

    def records(
        self, survey: Survey, record: type[RecordT], where: str = "1", values: Sequence[object] = ()
    ) -> Iterator[RecordT]:
        """Yield records in stored order. `where` is an SQL condition with one `?` for each item of `values`."""
        query = partial(select_records, record_type=record, where=where, parameters=values)
        return self._query_parts(_select_parts(survey, record), query)

    def batches(
        self, survey: Survey, record: type, columns: Sequence[str], where: str = "1", values: Sequence[object] = ()
    ) -> Iterator[list[tuple[Any, ...]]]:
        """Yield lists of up to 20,000 tuples; faster than `records`. `columns` are names or SQL expressions."""

        def fetch_batches(connection: sqlite3.Connection) -> Iterator[list[tuple[Any, ...]]]:
            cursor = select_rows(connection, record, columns, where, values)
            while batch := cursor.fetchmany(BATCH_ROW_COUNT):
                yield batch

        return self._query_parts(_select_parts(survey, record), fetch_batches)

    def cracks(self, survey: Survey) -> Iterator[StoredCrack]:
        return self.records(survey, StoredCrack)

    def gaps(self, survey: Survey) -> list[Gap]:
        """Return the stored gaps, and a gap for each interval whose results part is damaged or missing."""
        gaps = list(self.records(survey, Gap))
        covered_to_m = survey.drive.progress.from_m
        for start_m, end_m in self._query_parts(_select_parts(survey, Gap), _read_chainage_range):
            if covered_to_m is not None and start_m is not None and start_m > covered_to_m:
                gaps.append(Gap(covered_to_m, start_m, "results missing"))
            if end_m is not None:
                covered_to_m = end_m
        return sorted(gaps, key=lambda gap: gap.from_m)

    def strip_gaps(self, survey: Survey) -> list[StripGap]:
        """Return the road that one of several cameras missed, except for the full-width intervals in `gaps`."""
        return subtract_gaps(self.records(survey, StripGap), self.gaps(survey))

    def track(self, survey: Survey) -> list[TrackPoint]:
        return list(self.records(survey, TrackPoint))

    def kept_frames(self, survey: Survey) -> Iterator[RetainedFrame]:
        last_index = -1
        for frame in self.records(survey, RetainedFrame):
            if frame.frame_index > last_index:  # A crash between two commits can store a frame twice.
                last_index = frame.frame_index
                yield frame

    def profile(self, survey: Survey, crack: int) -> Profile | None:
        return self._find_record_by_id(survey, Profile, crack)

    def picture(self, survey: Survey, crack: int) -> CrackImage | None:
        """Return None if the image is not synchronized to this store yet, or was evicted."""
        return self._find_record_by_id(survey, CrackImage, crack)

    def read_id_range(
        self, survey: Survey, record_type: type[RecordT], ids: range, where: str = "1", values: Sequence[object] = ()
    ) -> Iterator[RecordT]:
        """Like `records`, for the rows whose `id` is in `ids`. It opens only the parts that can hold them."""
        condition = f"id >= ? AND id < ? AND ({where})"
        query = partial(
            select_records, record_type=record_type, where=condition, parameters=(ids.start, ids.stop, *values)
        )
        for part in _select_parts(survey, record_type):
            if not part.is_closed or part not in self._id_ranges:
                id_ranges = self._query_parts([part], partial(_read_id_range, record_type=record_type))
                self._id_ranges[part] = next(id_ranges, range(0))
            if self._id_ranges[part].start < ids.stop and ids.start < self._id_ranges[part].stop:
                yield from self._query_parts([part], query)

    def count_cracks(self, survey: Survey) -> int:
        """Count a crack that is stored in several segments once."""
        return sum(batch[0][0] for batch in self.batches(survey, StoredCrack, ["count(*)"], "segment = 0"))

    def count_retained_frames(self, survey: Survey) -> int:
        """Count the distinct retained frames that are present in this store."""
        return len({index for batch in self.batches(survey, RetainedFrame, ["number"]) for (index,) in batch})

    def read_verified_frames(self, survey: Survey, after_index: int) -> Iterator[RetainedFrame]:
        """Yield each retained frame after `after_index` once. Raise `InputError` if its part fails the checksum."""
        for part in _select_parts(survey, RetainedFrame):
            query_arguments: dict[str, Any] = {
                "record_type": RetainedFrame,
                "where": "number > ?",
                "parameters": [after_index],
            }
            if not list(self._query_parts([part], partial(select_rows, expressions=["number"], **query_arguments))):
                continue
            if part.is_closed and compute_file_md5(part.path) != part.md5:
                raise InputError(f"{part.path} is damaged; restore it with `crackgauge sync --verify`")
            for frame in self._query_parts([part], partial(select_records, **query_arguments)):
                after_index = frame.frame_index
                yield frame

    def list_damaged_paths(self) -> list[Path]:
        """Return the damaged parts that this reader has encountered, then the quarantined ones."""
        return [*(part.path for part in self.damaged), *self.root.glob(f"{QUARANTINE_DIRECTORY_NAME}/*/*.sqlite")]

    def _read_edition(self, name: str, parts: list[Part]) -> Edition | None:
        results_parts = [part for part in parts if part.kind == "results" and self._verify_checksum(part)]
        summaries = list(self._query_parts(results_parts, _read_summary))
        if not summaries:
            return None
        latest_summary = summaries[-1]
        intact_parts = tuple(part for part in parts if part not in self.damaged)
        has_all_cracks = sum(summary.crack_count for summary in summaries) == latest_summary.progress.crack_count
        is_complete = has_all_cracks and len(intact_parts) == len(parts)
        return Edition(name, latest_summary.metadata, latest_summary.progress, intact_parts, is_complete)

    def _verify_checksum(self, part: Part) -> bool:
        if not part.is_closed or part in self._verified_parts:
            return True
        if compute_file_md5(part.path) == part.md5:
            self._verified_parts.add(part)
            return True
        # Opening the part first reports a newer schema version as such, not as damage.
        with self._skip_if_damaged(part), part.open_read_only():
            raise sqlite3.DatabaseError("checksum mismatch")
        return False

    def _query_parts(self, parts: Iterable[Part], query: Callable[[sqlite3.Connection], Iterable[T]]) -> Iterator[T]:
        for part in parts:
            if part.is_closed and not part.path.exists():  # evicted since it was listed
                continue
            with self._skip_if_damaged(part):
                with part.open_read_only() as connection:
                    if part.is_closed:
                        yield from query(connection)
                        continue
                    buffered_results = list(query(connection))  # A slow consumer must not block the writer.
                yield from buffered_results

    def _find_record_by_id(self, survey: Survey, record_type: type[RecordT], row_id: int) -> RecordT | None:
        matches = list(self.read_id_range(survey, record_type, range(row_id, row_id + 1)))
        return matches[-1] if matches else None  # A crash can store a row twice.

    @contextmanager
    def _skip_if_damaged(self, part: Part) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if _is_query_error(error):
                raise
            if part not in self.damaged:
                logger.warning(f"{part.path} is damaged ({error}); skipping its records")
            self.damaged[part] = str(error)


def _is_query_error(error: sqlite3.DatabaseError) -> bool:
    """Return True if the caller's SQL is invalid, and False if the file is."""
    return isinstance(error, sqlite3.ProgrammingError) or "no such column" in str(error) or "syntax" in str(error)


def _is_usable(edition: Edition) -> bool:
    return edition.progress.finished and edition.is_complete


def _select_newest_edition(editions: Sequence[Edition]) -> Edition:
    """Prefer editions that are finished and complete."""
    return max(editions, key=lambda edition: (_is_usable(edition), edition.name))


def _create_survey(survey_id: str, editions: tuple[Edition, ...]) -> Survey:
    drive_editions = [edition for edition in editions if edition.heading.source != "reprocess"]
    drive = _select_newest_edition(drive_editions or editions)
    later_editions = [edition for edition in editions if edition.name > drive.name and _is_usable(edition)]
    return Survey(survey_id, drive, _select_newest_edition([drive, *later_editions]), editions)


def _select_parts(survey: Survey, record_type: type) -> list[Part]:
    edition = survey.drive if record_type in _DRIVE_RECORD_TYPES else survey.results
    return [part for part in edition.parts if part.kind == TABLES[record_type].part_kind]


def _read_summary(connection: sqlite3.Connection) -> Iterator[_PartSummary]:
    """Yield nothing if the part has no commit yet."""
    (crack_count,) = select_rows(connection, StoredCrack, ["count(*)"]).fetchone()
    for progress in select_records(connection, Progress):
        yield _PartSummary(next(select_records(connection, SurveyMetadata)), progress, crack_count)


def _read_chainage_range(connection: sqlite3.Connection) -> list[tuple[float | None, float | None]]:
    return connection.execute("SELECT after_m, to_m FROM checkpoint, progress").fetchall()


def _read_id_range(connection: sqlite3.Connection, record_type: type) -> list[range]:
    """SQLite uses the index for min and max only in separate queries."""
    (min_id,) = select_rows(connection, record_type, ["min(id)"]).fetchone()
    (max_id,) = select_rows(connection, record_type, ["max(id)"]).fetchone()
    return [] if min_id is None else [range(min_id, max_id + 1)]
