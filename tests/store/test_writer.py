from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from edge.store.parts import list_parts
from edge.store.reader import Store
from edge.store.records import (
    Gap,
    Progress,
    SurveyMetadata,
)
from edge.store.writer import EditionWriter
from tests.store.multipart_survey import list_parts_of_kind, write_multipart_survey


@settings(max_examples=12)
@given(steps=st.lists(st.sampled_from(["add", "commit", "seal", "crash"]), max_size=12))
def test_reader_sees_only_committed_records(tmp_path_factory, steps):
    root = tmp_path_factory.mktemp("store")
    added_gaps = []
    committed_gaps = []
    writer = EditionWriter(root, SurveyMetadata("s"), "001")
    for index, step in enumerate(steps):
        if step == "add":
            added_gaps.append(Gap(index, index + 1, "x"))
            writer.add_records(added_gaps[-1])
        elif step == "crash":
            writer.close()
            writer = EditionWriter(root, SurveyMetadata("s"), "001")
            added_gaps = list(committed_gaps)
            assert writer.progress.frame_count == len(committed_gaps)
        else:
            writer.commit(Progress(frame_count=len(added_gaps)))
            committed_gaps = list(added_gaps)
            writer.seal_parts(force=step == "seal")
        assert [gap for survey in Store(root).surveys() for gap in Store(root).gaps(survey)] == committed_gaps
    writer.close()


def test_sealing_removes_old_checkpoints(tmp_path):
    with closing(EditionWriter(tmp_path, SurveyMetadata("s"), "001")) as writer:
        writer.commit(Progress(), bytes(2 << 20))
        writer.commit(Progress(finished=True))
    assert list_parts_of_kind(tmp_path, "results")[0].path.stat().st_size < 100_000


def test_open_reader_defers_sealing(tmp_path):
    with closing(EditionWriter(tmp_path, SurveyMetadata("s"), "001")) as writer:
        writer.commit(Progress(1))
    with closing(EditionWriter(tmp_path, SurveyMetadata("s"), "001", max_part_age_s=0)) as writer:
        with list_parts(tmp_path)[0].open_read_only():
            writer.commit(Progress(2))
            assert not list_parts(tmp_path)[0].is_closed
        writer.commit(Progress(3))
    assert [part.is_closed for part in list_parts(tmp_path)] == [True]


def test_damaged_open_part_is_quarantined_and_unknown_files_are_ignored(tmp_path):
    write_multipart_survey(tmp_path, is_finished=False)
    list_parts_of_kind(tmp_path, "results")[-1].path.write_bytes(b"junk" * 2000)
    (tmp_path / "surveys/s/notes.sqlite").write_text("user data")
    with closing(EditionWriter(tmp_path, SurveyMetadata("s"), "001")) as writer:
        assert (writer.progress.last_frame, writer.checkpoint) == (1, b"1")
    assert [path.read_bytes()[:4] for path in tmp_path.glob("damaged/*/*.sqlite")] == [b"junk"]
    assert (tmp_path / "surveys/s/notes.sqlite").read_text() == "user data"
