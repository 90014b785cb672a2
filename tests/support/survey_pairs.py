"""Two surveys of one simulated road, written directly to a store, with the true change of each crack."""

from dataclasses import dataclass, replace
from datetime import datetime, timezone

import cv2
import numpy as np
import shapely

from edge.store.records import Gap, Profile, Progress, StoredCrack, SurveyMetadata, TrackPoint, pack_polylines
from edge.store.writer import EditionWriter
from tests.support.road_image_factory import create_road_tiles

VERTEX_SPACING_M = 0.005
NOISE_TABLE_SIZE = 1 << 20
COMMIT_CRACK_COUNT = 5000
METERS_PER_DEGREE = np.array([71_700, 111_230])
CHANGE_PROBABILITIES = {"unchanged": 0.75, "new": 0.08, "longer": 0.06, "wider": 0.06, "gone": 0.05}


@dataclass(frozen=True)
class TrueCrack:
    index: int
    points_m: np.ndarray  # complex: right of the lane's center + 1j * chainage
    width_mm: float
    change: str = "unchanged"

    def select_year(self, is_later):
        """Return the crack as it is in one year, or None. `points_m` and `width_mm` are those of the later year."""
        if self.change == ("gone" if is_later else "new"):
            return None
        if self.change == "longer" and not is_later:
            return replace(self, points_m=self.points_m[: round(len(self.points_m) / 1.2)])
        return replace(self, width_mm=self.width_mm - (self.change == "wider" and not is_later))


def create_road(crack_count, length_m, seed=0, half_width_m=1.5, probabilities=CHANGE_PROBABILITIES):
    """Return transverse, longitudinal and diagonal cracks of 0.3 to 2.5 m at random positions. They may cross."""
    rng = np.random.default_rng(seed)
    noise = np.convolve(rng.standard_normal(NOISE_TABLE_SIZE), np.hanning(12), "same")
    noise *= 0.3 / noise.std()
    changes = rng.choice(list(probabilities), crack_count, p=list(probabilities.values()))
    cracks = []
    for index, chainage_m in enumerate(np.sort(rng.uniform(1.5, length_m - 1.5, crack_count)).tolist()):
        vertex_count = int(0.3 * (2.5 / 0.3) ** rng.random() / VERTEX_SPACING_M)
        angle = (0, np.pi / 2, np.pi * rng.random())[rng.integers(3)] + np.pi * rng.integers(2)
        start = rng.integers(NOISE_TABLE_SIZE - vertex_count)
        points_m = np.cumsum(VERTEX_SPACING_M * np.exp(1j * (angle + noise[start : start + vertex_count])))
        points_m -= (points_m[0] + points_m[-1]) / 2
        right_m = rng.uniform(-1, 1) * max(0, half_width_m - abs(points_m[0].real))
        cracks.append(TrueCrack(index, points_m + complex(right_m, chainage_m), rng.uniform(3, 9), changes[index]))
    return cracks


@dataclass(frozen=True)
class SurveyPass:
    """How one survey sees the road. Its crack IDs end in the true crack's index."""

    survey_id: str
    start_time: datetime
    is_later: bool = False
    gnss_offset_m: complex = 0j  # east + 1j * north
    wander_m: float = 0.3
    wander_period_m: float = 47.0
    odometer_offset_m: float = 0.0
    odometer_scale: float = 1.0
    sign: int = 1  # -1 drives the other way.
    view_width_m: float = 3.9
    gaps_m: tuple[tuple[float, float], ...] = ()  # in the survey's chainage
    width_noise_mm: float = 0.12
    vehicle: str = "van"
    lane: str = ""

    def to_survey(self, points_m):
        """Convert road points to (right + 1j * chainage) of the wandering, yawing vehicle."""
        phases = 2 * np.pi * points_m.imag / self.wander_period_m
        right_m = points_m.real - self.wander_m * np.sin(phases)
        chainage_m = points_m.imag + right_m * self.wander_m * np.cos(phases) * 2 * np.pi / self.wander_period_m
        return self.sign * (right_m + 1j * self.odometer_scale * chainage_m) + 1j * self.odometer_offset_m

    def to_lon_lat(self, points_m):
        east_north_m = points_m + 300 * np.sin(points_m.imag / 20_000) + self.gnss_offset_m
        return np.column_stack([east_north_m.real, east_north_m.imag]) / METERS_PER_DEGREE + (8, 49)

    def render_tiles(self, visible_cracks, length_m):
        """Render a 4 m wide texture at 5 mm a pixel. The pass must have no wander and an exact odometer."""
        texture = np.random.default_rng(0).integers(90, 146, (50 * length_m, 200), np.uint8)
        pixels = cv2.resize(texture, None, fx=4, fy=4)
        for crack in visible_cracks:
            points_px = np.column_stack([crack.points_m.real + 2, crack.points_m.imag]) / 0.005
            cv2.polylines(pixels, [points_px.astype(np.int32)], False, 50)
        return create_road_tiles(pixels[::-1], self.odometer_offset_m, -2, 5)

    def write_survey(self, root, cracks, length_m, tiles=()):
        rng = np.random.default_rng(list(self.survey_id.encode()))
        time_ns = int(self.start_time.timestamp() * 1e9)
        road_m = 1j * np.linspace(0, length_m, int(length_m / 2) + 1)[:: self.sign]
        chainages_m = self.to_survey(road_m).imag.tolist()
        progress = Progress(0, 1, time_ns, time_ns, chainages_m[0], chainages_m[-1], self.view_width_m)
        writer = EditionWriter(root, SurveyMetadata(self.survey_id, self.vehicle, lane=self.lane), "001")
        writer.add_records(*tiles)
        writer.add_records(*(Gap(*bounds_m, "too dark") for bounds_m in self.gaps_m))
        for chainage_m, (lon, lat) in zip(chainages_m, self.to_lon_lat(road_m).tolist(), strict=True):
            writer.add_records(TrackPoint(chainage_m, time_ns, lon, lat, self.view_width_m))
        for row_id, true_crack in enumerate(cracks[:: self.sign], 1):
            if crack := true_crack.select_year(self.is_later):
                writer.add_records(*self._create_records(crack, row_id, time_ns, rng))
            if row_id % COMMIT_CRACK_COUNT == 0:
                writer.commit(progress)
        writer.commit(replace(progress, finished=True))

    def _create_records(self, crack, row_id, time_ns, rng):
        """Each end is cut short by up to 20 mm, and the frame's scale has an error of about 1%."""
        points_m = self.to_survey(crack.points_m[rng.integers(5) : len(crack.points_m) - rng.integers(5)])
        points_m = points_m + 0.01 * rng.standard_normal() * (points_m - 1j * points_m.imag.mean())
        is_visible = np.abs(points_m.real) < self.view_width_m / 2
        for from_m, to_m in self.gaps_m:
            is_visible &= (points_m.imag < from_m) | (points_m.imag > to_m)
        runs = np.split(np.arange(len(points_m)), np.flatnonzero(np.diff(is_visible)) + 1)
        polylines_m = [points_m[run] for run in runs if is_visible[run[0]] and len(run) >= 10]
        if not polylines_m:
            return ()
        points_m = np.concatenate(polylines_m)
        from_m, to_m = float(points_m.imag.min()), float(points_m.imag.max())
        width_mm = crack.width_mm + self.width_noise_mm * rng.standard_normal()
        length_mm = 1e3 * VERTEX_SPACING_M * (len(points_m) - len(polylines_m))
        line = self.to_lon_lat(crack.points_m[::10])
        stored_crack = StoredCrack(
            *(row_id, f"{self.survey_id}-{crack.index}", 0, time_ns, row_id),
            "transverse" if np.ptp(points_m.real) > to_m - from_m else "longitudinal",
            *(0.9, (from_m + to_m) / 2, from_m, to_m, float(points_m.real.mean())),
            *(length_mm, width_mm, width_mm, 1.4, False, length_mm, width_mm, 1.0, "lasers", None, None),
            *(*line[len(line) // 2].tolist(), "gps", 3.0, shapely.to_wkb(shapely.linestrings(line)), None),
        )
        polylines_mm = [
            np.column_stack([1e3 * part.real, 1e3 * (part.imag - from_m), np.full(len(part), width_mm)])
            for part in polylines_m
        ]
        return stored_crack, Profile(row_id, pack_polylines(polylines_mm))


EARLIER_PASS = SurveyPass("earlier", datetime(2025, 5, 1, tzinfo=timezone.utc))
LATER_PASS = SurveyPass(
    "later",
    datetime(2026, 5, 1, tzinfo=timezone.utc),
    is_later=True,
    gnss_offset_m=1.5 + 2.6j,
    wander_m=-0.3,
    wander_period_m=61.0,
    odometer_offset_m=120.0,
    odometer_scale=1.005,
)
SPLIT_DATE = "2026-01-01"


def score_changes(cracks, rows):
    """Return percentages from the `rows` of `compare`, which are dictionaries. Each is None without such cracks."""
    row_by_index = {int(row["crack_id"].split("-")[-1]): row for row in reversed(rows)}

    def compute_percentage(true_changes, is_counted):
        outcomes = [
            crack.index in row_by_index and is_counted(row_by_index[crack.index])
            for crack in cracks
            if crack.change in true_changes
        ]
        return 100 * float(np.mean(outcomes)) if outcomes else None

    def is_matched(row):
        return row["survey"] == "later" and row["before_crack_id"] == row["crack_id"].replace("later", "earlier")

    return {
        "matched": compute_percentage(("unchanged", "longer", "wider"), is_matched),
        "new": compute_percentage(("new",), lambda row: row["change"] == "new"),
        "longer": compute_percentage(("longer",), lambda row: "longer" in (row["change_reason"] or "")),
        "wider": compute_percentage(("wider",), lambda row: "wider" in (row["change_reason"] or "")),
        "gone": compute_percentage(("gone",), lambda row: row["change"] == "gone"),
        "falsely_changed": compute_percentage(("unchanged",), lambda row: row["change"] in ("new", "grown", "gone")),
    }


def format_scores(scores):
    return ", ".join(f"{name.replace('_', ' ')} {score:.1f}%" for name, score in scores.items() if score is not None)
