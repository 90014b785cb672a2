import sqlite3
from contextlib import closing

import pytest

from crackgauge_core.errors import SetupError
from edge.store.parts import list_parts
from edge.store.reader import Store
from edge.store.records import (
    Gap,
    SurveyMetadata,
)
from edge.store.writer import create_edition_name, seal_abandoned_parts
from tests.store.multipart_survey import list_parts_of_kind, write_multipart_survey


def test_part_sealed_after_listing_is_readable(tmp_path):
    write_multipart_survey(tmp_path, is_finished=False)
    store = Store(tmp_path)
    (survey,) = store.surveys()
    seal_abandoned_parts(tmp_path)
    assert all(part.is_closed for part in list_parts(tmp_path))
    assert (len(store.gaps(survey)), store.picture(survey, 2).jpeg, store.damaged) == (3, b"p", {})


def test_damaged_results_part_becomes_a_gap(tmp_path):
    write_multipart_survey(tmp_path)
    damaged_part = list_parts_of_kind(tmp_path, "results")[1]
    damaged_part.path.write_bytes(damaged_part.path.read_bytes()[:-1] + b"!")
    store = Store(tmp_path)
    (survey,) = store.surveys()
    assert store.gaps(survey) == [Gap(1, 2, "x"), Gap(10, 20, "results missing"), Gap(21, 22, "x")]
    assert list(store.damaged) == [damaged_part]
    assert not survey.drive.is_complete


def test_newer_schema_version_is_rejected(tmp_path):
    write_multipart_survey(tmp_path)
    with closing(sqlite3.connect(list_parts_of_kind(tmp_path, "results")[0].path)) as connection:
        connection.execute("PRAGMA user_version = 7")
    with pytest.raises(SetupError, match="version 7"):
        Store(tmp_path).surveys()


def test_reprocessed_edition_is_selected_only_when_finished(tmp_path):
    write_multipart_survey(tmp_path)
    edition = create_edition_name(tmp_path, "s")
    metadata = SurveyMetadata("s", source="reprocess")
    write_multipart_survey(tmp_path, range(1), False, metadata, edition)
    assert Store(tmp_path).surveys()[0].results.name == "001"
    write_multipart_survey(tmp_path, range(1, 2), True, metadata, edition)
    (survey,) = Store(tmp_path).surveys()
    assert (survey.drive.name, survey.results.name) == ("001", edition)
