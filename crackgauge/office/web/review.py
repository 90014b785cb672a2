"""The review's pages and actions, independent of the HTTP server."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, time, timezone
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import numpy as np

from crackgauge.office.crack_editor import Action, CrackEditor
from crackgauge.office.export.table_builders import REVIEW_STATES
from crackgauge.office.inventory import Inventory
from crackgauge.office.selection import Selection
from crackgauge.office.survey_cache import SurveyCache
from crackgauge.office.survey_data import SurveyData
from crackgauge.office.web import actions, road_view
from crackgauge.office.web.crack_detail import add_graphics, get_crack_path, read_crack_views
from crackgauge.office.web.crack_list import SORT_ORDERS, build_crack_list
from crackgauge.office.web.formatting import UnitFormatter
from crackgauge.office.web.metadata import ViewData, get_road_key
from crackgauge.office.web.overview import build_overview_context
from crackgauge.office.web.query import Query, apply_filters, get_filter_values, parse_number, parse_parameter
from crackgauge.office.web.templating import render_template, stream_template
from crackgauge_core.errors import InputError
from crackgauge_core.timestamps import to_utc_datetime
from edge.store.reader import Store
from edge.store.road_image import RoadImage

if TYPE_CHECKING:
    from crackgauge.office.web.earlier_survey import EarlierSurveyLocator

DEFAULT_PAGE_SIZE = 100
MAX_CACHED_CHANGE_VIEW_COUNT = 8


class ReviewSession:
    """Renders pages for a store. `selection` supplies the default for each filter that a request omits.

    Not thread-safe: the caller must serialize calls, except to `render_tile`. `stream_change` is slow, and needs to be
    serialized only with itself. A returned iterator can be consumed during later calls.
    `crackgauge.office.compare` is imported on first use, because its libraries are slow to load.
    """

    def __init__(self, store: Store, selection: Selection, page_size: int = DEFAULT_PAGE_SIZE) -> None:
        self._cache = SurveyCache(store, selection)
        self._default_selection = selection
        self._page_size = page_size
        self._inventory = Inventory(self._cache, selection)
        self._is_inventory_stale = False
        self._road_images = {data: RoadImage(store, data.survey) for data in self._cache.surveys}
        self._editor = CrackEditor()
        self._status_text = ""
        self._action_count = 0
        self._get_change_view = lru_cache(MAX_CACHED_CHANGE_VIEW_COUNT)(self._build_change_view)

    def _get_inventory(self, query: Query) -> Inventory:
        selection = apply_filters(self._default_selection, query)
        if self._is_inventory_stale or selection != self._inventory.selection:
            self._inventory = Inventory(self._cache, selection)
            self._is_inventory_stale = False
        return self._inventory

    def _stream_page(self, template_name: str, page: str, query: Query, **context: Any) -> Iterator[str]:
        """Render review.html or a template that extends it. `page` is its URL path."""
        default_filters = get_filter_values(self._default_selection)
        active_filters = {name: query[name] for name in default_filters if query.get(name)}

        def build_url(page_path: str, **parameters: object) -> str:
            nonempty_parameters = {name: value for name, value in parameters.items() if value not in (None, "")}
            return f"{page_path}?{urlencode(active_filters | nonempty_parameters)}"

        return stream_template(
            template_name,
            self._inventory,
            page=page or "overview",
            title=None,
            query=query,
            build_url=build_url,
            default_filters=default_filters,
            store_name=self._cache.store.root.resolve().name,
            survey_ids=[survey_data.survey.id for survey_data in self._cache.surveys],
            route_names=self._cache.route_names,
            sort_orders=SORT_ORDERS,
            review_states=REVIEW_STATES,
            status_text=self._status_text,
            **context,
        )

    def stream_error(self, page: str, query: Query, message: str) -> Iterator[str]:
        """Render the page's filters as they were submitted, with `message` beside them."""
        return self._stream_page("review.html", page, query, filter_error=message)

    def stream_overview(self, query: Query, tile_url: str) -> Iterator[str]:
        context = build_overview_context(self._get_inventory(query))
        return self._stream_page("review_overview.html", "", query, tile_url=tile_url, change=None, **context)

    def stream_crack_list(self, query: Query) -> Iterator[str]:
        context = build_crack_list(self._get_inventory(query), query, self._page_size)
        return self._stream_page("review_cracks.html", "cracks", query, **context)

    def stream_change(self, query: Query) -> Iterator[str]:
        selection = apply_filters(self._default_selection, query)
        requested_date = parse_parameter(query, "split_date", date.fromisoformat)
        split_date, change = self._get_change_view(selection, requested_date, self._action_count)
        query = {**query, "split_date": split_date.isoformat()}
        return self._stream_page("review_change.html", "change", query, change=change)

    def _build_change_view(
        self, selection: Selection, split_date: date | None, action_count: int
    ) -> tuple[date, ViewData]:
        """`split_date` defaults to the latest survey's. `action_count` is a cache key, because actions alter cracks."""
        from crackgauge.office.compare.comparison import compare_surveys
        from crackgauge.office.web.change import build_change_view

        snapshot = self._cache.create_snapshot()
        if split_date is None:
            surveys = Inventory(snapshot, selection).surveys
            split_date = to_utc_datetime(max((data.progress.started_ns or 0 for data in surveys), default=0)).date()
        comparison = compare_surveys(snapshot, selection, datetime.combine(split_date, time(), timezone.utc))
        return split_date, build_change_view(comparison)

    def stream_road(self, query: Query, tile_url: str) -> Iterator[str]:
        inventory = self._get_inventory(query)
        road = road_view.build_road_page(inventory, _find_road_index(inventory, query))
        return self._stream_page("review_road.html", "road", query, tile_url=tile_url, road=road)

    def build_window(self, query: Query) -> ViewData:
        """Return the window around a road's `chainage_m`. `sign` is -1 if the chainage decreases upward."""
        inventory = self._get_inventory(query)
        chainage_m, span_m = _parse_view(query)
        road_pass, center_m = road_view.locate_pass(inventory.roads[_find_road_index(inventory, query)], chainage_m)
        window = road_view.build_window(
            road_pass.survey_data, self._road_images[road_pass.survey_data], center_m, span_m
        )
        return window | {"sign": road_pass.direction_sign}

    @cached_property
    def _earlier_locator(self) -> "EarlierSurveyLocator":
        from crackgauge.office.web.earlier_survey import EarlierSurveyLocator

        return EarlierSurveyLocator(self._cache.surveys)

    def build_earlier_window(self, survey_id: str, query: Query) -> ViewData | None:
        """Return an earlier survey's window at the survey's `chainage_m`, or None if there is none."""
        survey_data = self._find_survey(survey_id)
        chainage_m, span_m = _parse_view(query)
        if survey_data is self._cache.surveys[0] or not (
            location := self._earlier_locator.locate_chainage(survey_data, chainage_m)
        ):
            return None
        window = road_view.build_window(
            location.survey_data, self._road_images[location.survey_data], location.chainage_m, span_m
        )
        return window | {"right_shift_m": location.right_shift_m, "is_registered": location.is_registered}

    def render_tile(self, survey_id: str, level: int, index: int) -> bytes:
        return road_view.render_tile(self._road_images[self._find_survey(survey_id)], level, index)

    def _find_survey(self, survey_id: str) -> SurveyData:
        for survey_data in self._cache.surveys:
            if survey_data.survey.id == survey_id:
                return survey_data
        raise InputError(f"the store has no survey {survey_id}")

    def _find_crack(self, survey_id: str, edition: str, row_id: int) -> tuple[SurveyData, int]:
        survey_data = self._find_survey(survey_id)
        if survey_data.survey.results.name != edition or row_id not in survey_data.cracks.id:
            raise InputError(f"the store has no crack {row_id} in edition {edition} of survey {survey_id}")
        return survey_data, row_id

    def render_crack(self, survey_id: str, edition: str, row_id: int) -> str:
        """Render the detail panel. Only one survey is loaded, so the latency is independent of the store's size."""
        self._find_crack(survey_id, edition, row_id)
        selection = replace(
            self._default_selection, surveys=(survey_id,), since=None, until=None, route_names=(), lanes=()
        )
        inventory = Inventory(self._cache, selection)
        crack_views = read_crack_views(inventory, np.flatnonzero(inventory.cracks.id == row_id))
        if not crack_views:
            raise InputError(f"crack {row_id} of survey {survey_id} can no longer be read; restart crackgauge review")
        crack_view = add_graphics(inventory, crack_views[0], thumbnail=False)
        return render_template("review_crack.html", inventory, crack=crack_view)

    def perform_action(self, request: actions.ActionRequest) -> ViewData:
        """Save the action. Return a description, and the path of its crack unless that no longer exists."""
        action = self._dispatch_action(request)
        self._is_inventory_stale = True
        self._action_count += 1
        passes = self._cache.get_passes(action.survey_data)
        road_pass = next((item for item in passes if action.chainage_m <= item.to_m), passes[-1])
        chainage_m = float(road_pass.to_road_chainage(np.array(action.chainage_m)))
        location = UnitFormatter(self._default_selection.units).format_quantity(chainage_m, "chainage_m", 1)
        prefix = "Undone" if isinstance(request, actions.Undo) else "Saved"
        self._status_text = f"{prefix}: {action.description}, at {location}."
        crack_exists = action.row_id in action.survey_data.cracks.id
        return {
            "status": self._status_text,
            "crack": get_crack_path(action.survey_data, action.row_id) if crack_exists else None,
        }

    def _dispatch_action(self, request: actions.ActionRequest) -> Action:
        editor = self._editor
        match request:
            case actions.Decide():
                return editor.decide_crack(
                    *self._find_crack(*request.crack), request.verdict, request.reason, request.type
                )
            case actions.Add():
                return editor.add_crack(self._find_survey(request.survey), np.array(request.points), request.width_mm)
            case actions.Split():
                return editor.split_crack(*self._find_crack(*request.crack), request.box)
            case actions.Reject():
                return editor.reject_stretch(self._find_survey(request.survey), request.box, request.reason)
            case actions.Undo():
                return editor.undo_action()


def _find_road_index(inventory: Inventory, query: Query) -> int:
    """Return the index of the road in `query`, or else of the road with the latest pass."""
    roads = inventory.roads
    if not roads:
        raise InputError("no surveyed road fits these filters")
    keys = [get_road_key(road) for road in roads]
    if query.get("road") in keys:
        return keys.index(query["road"])
    return max(range(len(roads)), key=lambda index: roads[index].passes[0].start_time_ns)


def _parse_view(query: Query) -> tuple[float, float]:
    return parse_parameter(query, "chainage_m", parse_number) or 0, parse_parameter(query, "span_m", parse_number) or 0
