import re
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge_core.simulation.drive import SimulatedDrive
from edge.devices.nmea import DAY_NS, FixAssembler, SentenceExtractor, resolve_time_of_day

NO_FIX_SENTENCE = b"$GPGGA,,,,,,0,00,,,,,,,*66"  # Ends the last epoch.
NMEA_LOG = b"".join(sentences for _, sentences in SimulatedDrive(speeds=((0, 4), (0.1, 4))).generate_nmea_epochs())


def parse_fixes(chunks, reference_time_ns=0):
    extractor = SentenceExtractor()
    assembler = FixAssembler(reference_time_ns)
    sentences = [sentence for chunk in (*chunks, NO_FIX_SENTENCE) for sentence in extractor.feed(chunk)]
    return [fix for sentence in sentences for fix in assembler.feed(sentence)]


@given(st.integers(1, 200), st.binary(max_size=400))
def test_chunk_size_and_binary_noise_do_not_affect_fixes(chunk_size, noise):
    expected_fixes = parse_fixes([NMEA_LOG])
    noisy_log = NMEA_LOG.replace(b"\r\n", b"\r\n" + noise)
    chunks = [noisy_log[start : start + chunk_size] for start in range(0, len(noisy_log), chunk_size)]
    assert expected_fixes
    assert parse_fixes(chunks) == expected_fixes


def test_sentence_with_invalid_checksum_is_skipped():
    assert parse_fixes([NMEA_LOG.replace(b",N,", b",S,")]) == []


@pytest.mark.parametrize(
    ("time_of_day_ns", "reference_time_ns", "expected_ns"),
    [(7, DAY_NS + 5, DAY_NS + 7), (1, DAY_NS - 1, DAY_NS + 1), (DAY_NS - 1, DAY_NS + 1, DAY_NS - 1)],
)
def test_time_of_day_resolves_across_midnight(time_of_day_ns, reference_time_ns, expected_ns):
    assert resolve_time_of_day(time_of_day_ns, reference_time_ns) == expected_ns


@pytest.mark.parametrize("line_ending", [b"\r\n", b"\n"])
def test_log_without_checksums_has_same_fixes(line_ending):
    log = re.sub(rb"\*..\r\n", line_ending, NMEA_LOG)
    assert parse_fixes(log[start : start + 7] for start in range(0, len(log), 7)) == parse_fixes([NMEA_LOG])


def test_sentence_without_checksum_is_skipped_if_truncated_or_if_others_have_one():
    sentence = b"$GPRMC,102028.00,A,5005.998,N,00817.991,E,7.7,70.0,140926,,,A\r\n"
    assert len(parse_fixes([sentence])) == 1
    assert parse_fixes([sentence[:44] + b"\r\n"]) == []
    assert parse_fixes([NMEA_LOG, sentence]) == parse_fixes([NMEA_LOG])


@pytest.mark.parametrize(
    ("date_field", "reference_date", "expected_date"),
    [
        ("290107", "2026-09-14", "2026-09-14"),
        ("150687", "2026-09-14", "2026-09-14"),  # two rollovers
        ("290107", "1970-01-01", "2026-09-14"),  # The system clock is not set.
        ("290107", "2007-01-29", "2007-01-29"),  # an old recording
        ("140926", "2050-01-01", "2026-09-14"),
    ],
)
def test_week_rollover_is_corrected(date_field, reference_date, expected_date):
    reference_time_ns = int(datetime.fromisoformat(f"{reference_date}T10:00+00:00").timestamp()) * 10**9
    sentence = f"$GPRMC,102028.00,A,5005.998,N,00817.991,E,7.7,70.0,{date_field},,,A\r\n".encode()
    (fix,) = parse_fixes([sentence], reference_time_ns)
    assert f"{datetime.fromtimestamp(fix.time_ns / 1e9, timezone.utc):%F %T}" == f"{expected_date} 10:20:28"
