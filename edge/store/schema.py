"""The SQL schema of a part. These names are the file format; they do not depend on any Python identifier.

To add a column, append it here and append its field to the record. Existing parts read as if they held `default_sql`
in it. A new table reads as empty in existing parts. Increment `SCHEMA_VERSION` only for a change that an earlier
release would misread, because that release then rejects the part.
"""

from dataclasses import dataclass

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

SCHEMA_VERSION = 1
PART_KINDS = ("results", "pictures", "imagery", "frames")  # in descending priority
CHECKPOINT_TABLE_SQL = "CREATE TABLE checkpoint (after_m REAL, state BLOB)"  # after_m: end of the previous part


@dataclass(frozen=True)
class Column:
    name: str
    sql_type: str
    default_sql: str = "NULL"  # the value in parts that were written before the column existed


@dataclass(frozen=True)
class Table:
    name: str
    part_kind: str | None  # None if every part has the table
    columns: tuple[Column, ...]  # in the order of the record's fields

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]


TABLES: dict[type, Table] = {
    SurveyMetadata: Table(
        "heading",
        None,
        (
            Column("survey", "TEXT"),
            Column("vehicle", "TEXT"),
            Column("camera", "TEXT"),
            Column("route", "TEXT"),
            Column("lane", "TEXT"),
            Column("lane_width_m", "REAL"),
            Column("weights", "TEXT"),
            Column("rig", "TEXT"),
            Column("software", "TEXT"),
            Column("source", "TEXT"),
            Column("cameras", "TEXT", "'[]'"),
        ),
    ),
    Progress: Table(
        "progress",
        "results",
        (
            Column("last_frame", "INTEGER"),
            Column("frames", "INTEGER"),
            Column("started_ns", "INTEGER"),
            Column("ended_ns", "INTEGER"),
            Column("from_m", "REAL"),
            Column("to_m", "REAL"),
            Column("width_m", "REAL"),
            Column("finished", "INTEGER"),
            Column("cracks", "INTEGER"),
            Column("kept", "INTEGER"),
            Column("cracked_not_kept", "INTEGER"),
        ),
    ),
    StoredCrack: Table(
        "cracks",
        "results",
        (
            Column("id", "INTEGER PRIMARY KEY"),
            Column("crack_id", "TEXT"),
            Column("segment", "INTEGER"),
            Column("time_ns", "INTEGER"),
            Column("frame", "INTEGER"),
            Column("type", "TEXT"),
            Column("confidence", "REAL"),
            Column("chainage_m", "REAL"),
            Column("from_m", "REAL"),
            Column("to_m", "REAL"),
            Column("offset_m", "REAL"),
            Column("length_mm", "REAL"),
            Column("width_mean_mm", "REAL"),
            Column("width_max_mm", "REAL"),
            Column("width_uncertainty_mm", "REAL"),
            Column("below_resolution", "INTEGER"),
            Column("length_px", "REAL"),
            Column("width_mean_px", "REAL"),
            Column("mm_per_px", "REAL"),
            Column("scale_source", "TEXT"),
            Column("area_m2", "REAL"),
            Column("fragment_mm", "REAL"),
            Column("lon", "REAL"),
            Column("lat", "REAL"),
            Column("fix", "TEXT"),
            Column("position_uncertainty_m", "REAL"),
            Column("line", "BLOB"),
            Column("outline", "BLOB"),
            Column("interior", "TEXT"),
        ),
    ),
    Profile: Table(
        "profiles",
        "results",
        (
            Column("id", "INTEGER PRIMARY KEY"),
            Column("packed", "BLOB"),
        ),
    ),
    Gap: Table(
        "gaps",
        "results",
        (
            Column("from_m", "REAL"),
            Column("to_m", "REAL"),
            Column("reason", "TEXT"),
        ),
    ),
    StripGap: Table(
        "strip_gaps",
        "results",
        (
            Column("from_m", "REAL"),
            Column("to_m", "REAL"),
            Column("reason", "TEXT"),
            Column("camera", "TEXT"),
            Column("left_m", "REAL"),
            Column("right_m", "REAL"),
        ),
    ),
    TrackPoint: Table(
        "track",
        "results",
        (
            Column("chainage_m", "REAL"),
            Column("time_ns", "INTEGER"),
            Column("lon", "REAL"),
            Column("lat", "REAL"),
            Column("width_m", "REAL"),
        ),
    ),
    LaneMarking: Table(
        "markings",
        "results",
        (
            Column("chainage_m", "REAL"),
            Column("right_m", "REAL"),
            Column("width_m", "REAL"),
            Column("length_m", "REAL"),
        ),
    ),
    RoadTile: Table(
        "tiles",
        "imagery",
        (
            Column("id", "INTEGER PRIMARY KEY"),
            Column("camera_index", "INTEGER"),
            Column("from_m", "REAL"),
            Column("to_m", "REAL"),
            Column("left_m", "REAL"),
            Column("right_m", "REAL"),
            Column("mm_per_px", "REAL"),
            Column("jpeg", "BLOB"),
        ),
    ),
    CrackImage: Table(
        "pictures",
        "pictures",
        (
            Column("id", "INTEGER PRIMARY KEY"),
            Column("jpeg", "BLOB"),
            Column("packed", "BLOB"),
            Column("mm_per_px", "REAL"),
        ),
    ),
    RetainedFrame: Table(
        "frames",
        "frames",
        (
            Column("number", "INTEGER PRIMARY KEY"),
            Column("time_ns", "INTEGER"),
            Column("chainage_m", "REAL"),
            Column("by_wheel", "INTEGER"),
            Column("lon", "REAL"),
            Column("lat", "REAL"),
            Column("heading_deg", "REAL"),
            Column("fix", "TEXT"),
            Column("position_uncertainty_m", "REAL"),
            Column("picture", "BLOB"),
            Column("camera", "INTEGER", "0"),
        ),
    ),
}
