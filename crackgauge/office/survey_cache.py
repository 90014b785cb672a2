"""A store's surveys, center lines and passes, cached so that changing the selection is fast."""

import copy

from loguru import logger

from crackgauge.office.grading import load_standard
from crackgauge.office.roads.agency_sections import read_agency_sections
from crackgauge.office.roads.passes import Road, RoadPass, split_into_passes
from crackgauge.office.roads.section_layout import AgencySection
from crackgauge.office.selection import Selection
from crackgauge.office.survey_data import SurveyData
from crackgauge_core.errors import InputError, SetupError
from edge.store.reader import Store


class SurveyCache:
    """Depends only on the fields of `selection` that name the standard, the center lines and the section table."""

    def __init__(self, store: Store, selection: Selection) -> None:
        self.standard = load_standard(selection.standard)
        self.network = None
        measure_unit = selection.measure_unit
        if selection.routes:
            # Imported lazily because PROJ is slow to load.
            from crackgauge.office.roads.map_matching import RouteNetwork
            from crackgauge.office.roads.routes import read_routes

            routes, measure_unit = read_routes(selection.routes, selection)
            self.network = RouteNetwork(routes)
        self.store = store
        self.surveys = [SurveyData(store, survey) for survey in store.surveys()]
        if not self.surveys:
            raise InputError(f"{store.root} holds no survey{' that can be read' if store.damaged else ''}")
        self._passes_by_survey: dict[SurveyData, list[RoadPass]] = {}
        self._sections_by_route: dict[str, list[AgencySection]] = {}
        if path := selection.section_table_path:
            self._sections_by_route = read_agency_sections(path, measure_unit)
            if self._sections_by_route.keys().isdisjoint(self.route_names):
                raise SetupError(f"{path} has no section on any known route, such as {', '.join(self.route_names[:5])}")
            if unknown_names := sorted(self._sections_by_route.keys() - self.route_names):
                logger.warning(
                    f"{path}: ignoring the sections of {len(unknown_names)} routes that are not in {selection.routes}, "
                    f"such as {', '.join(unknown_names[:5])}"
                )

    def create_snapshot(self) -> "SurveyCache":
        """Return a cache of the same surveys that shares no mutable state, so that another thread can use it."""
        snapshot = copy.copy(self)
        snapshot.surveys = [SurveyData(self.store, survey_data.survey) for survey_data in self.surveys]
        snapshot._passes_by_survey = {}
        return snapshot

    def get_agency_sections(self, road: Road) -> list[AgencySection]:
        """Return none for road that matches no center line, because its chainage is not the agency's."""
        return [] if road.survey else self._sections_by_route.get(road.route, [])

    def get_passes(self, survey_data: SurveyData) -> list[RoadPass]:
        """Return the survey's passes in order, map matching it on first use."""
        if survey_data not in self._passes_by_survey:
            self._passes_by_survey[survey_data] = split_into_passes(survey_data, self.network)
        return self._passes_by_survey[survey_data]

    @property
    def route_names(self) -> list[str]:
        """The sorted route names of all center lines and surveys."""
        names = {survey_data.metadata.route for survey_data in self.surveys}
        if self.network:
            names.update(route.name for route in self.network.routes)
        return sorted(names - {""})

    def raise_if_damaged(self) -> None:
        """Raise `InputError` if a part was skipped. Call it after writing, so that partial output exits nonzero."""
        if self.store.damaged:
            raise InputError(f"{len(self.store.damaged)} damaged parts were skipped; sync the store again to repair it")
