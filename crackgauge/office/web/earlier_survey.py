"""Registration of an earlier survey near one chainage, which is much faster than comparing whole surveys."""

from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from crackgauge.office.compare.links import SAMPLE_SPACING_M, Link, find_links
from crackgauge.office.compare.matching import LinkMatch, match_link
from crackgauge.office.compare.survey_view import SurveyView
from crackgauge.office.survey_data import SurveyData

MIN_PREFERRED_AGE_NS = 30 * 86_400 * 10**9  # A more recent survey is probably a repeat of the same campaign.
CHUNK_LENGTH_M = 40
CHUNK_MARGIN_M = 20
MAX_CACHED_CHUNK_COUNT = 32


class EarlierLocation(NamedTuple):
    survey_data: SurveyData
    chainage_m: float
    right_shift_m: float  # Its lateral coordinate minus that of the later survey.
    is_registered: bool  # False if only GNSS locates it.


class EarlierSurveyLocator:
    def __init__(self, surveys: list[SurveyData]) -> None:
        """`surveys` are oldest first."""
        self._surveys = surveys
        self._get_links = cache(self._find_links)
        self._get_match = lru_cache(MAX_CACHED_CHUNK_COUNT)(_match_chunk)

    def _find_links(self, after: SurveyData) -> list[Link]:
        """Return the links in the same direction, the preferred one first."""
        preferred_ns = (after.progress.started_ns or 0) - MIN_PREFERRED_AGE_NS
        links = find_links(self._surveys[: self._surveys.index(after)], [after])
        same_direction_links = [link for link in links if link.sign > 0]
        return sorted(same_direction_links, key=lambda link: (link.before.progress.started_ns or 0) > preferred_ns)

    def locate_chainage(self, after: SurveyData, chainage_m: float) -> EarlierLocation | None:
        """Return None if no earlier survey drove the road at `chainage_m` of `after` in the same direction."""
        for link in self._get_links(after):
            if np.abs(link.chainages_m + link.shifts_m - chainage_m).min() < 2 * SAMPLE_SPACING_M:
                match = self._get_match(link, int(chainage_m // CHUNK_LENGTH_M))
                right_m, before_m = match.alignment.to_before(np.array([(0, chainage_m)]))[0].tolist()
                is_registered = match.is_registered[np.abs(match.alignment.knots_m - before_m).argmin()]
                return EarlierLocation(link.before, before_m, right_m, bool(is_registered))
        return None


def _match_chunk(link: Link, chunk_index: int) -> LinkMatch:
    distances_m = np.abs(link.chainages_m + link.shifts_m - (chunk_index + 0.5) * CHUNK_LENGTH_M)
    is_near = distances_m <= CHUNK_LENGTH_M / 2 + CHUNK_MARGIN_M
    chunk = replace(link, chainages_m=link.chainages_m[is_near], shifts_m=link.shifts_m[is_near])
    return match_link(chunk, SurveyView(link.before), SurveyView(link.after))
