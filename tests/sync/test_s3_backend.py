import hashlib
import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from edge.store.reader import Store
from edge.sync import s3_backend
from edge.sync.job import sync_store
from tests.support.store_factory import (
    ALL_KINDS,
    corrupt_file,
    find_part,
    flip_bit,
    hash_store_files,
    list_sent_kinds,
    write_survey,
)
from tests.sync.proxy import create_error_response


def compute_store_bytes(root):
    return sum((root / name).stat().st_size for name in hash_store_files(root))


def test_upload_and_download_are_idempotent(cli, s3, large_store, tmp_path):
    upload_result = cli("sync", "--store", large_store, "--to", s3.store_url, "--json")
    assert (upload_result.exit_code, json.loads(upload_result.stdout)["sent"]) == (0, 3)
    assert hash_store_files(s3.directory) == hash_store_files(large_store)
    assert list_sent_kinds(large_store) == ALL_KINDS
    assert [line.split("-")[-2] for line in s3.get_request_lines("HEAD")] == ["results", "pictures", "frames"]

    s3.requests.clear()
    assert sync_store(large_store, f"{s3.store_url}/").already_there == 3
    assert len(s3.get_request_lines()) == len(s3.get_request_lines("GET list-type")) == 1

    assert cli("sync", "--store", s3.store_url, "--to", tmp_path / "office").exit_code == 0
    assert hash_store_files(tmp_path / "office") == hash_store_files(large_store)
    assert [survey.id for survey in Store(tmp_path / "office").surveys()] == ["van1-0001"]
    s3.requests.clear()
    assert sync_store(s3.store_url, tmp_path / "office").sent == 0
    assert s3.get_request_lines() == s3.get_request_lines("list-type")


def test_vehicles_share_a_bucket(s3, store, tmp_path):
    write_survey(tmp_path / "other", "van2-0001")
    assert sync_store(store, s3.store_url).sent == sync_store(tmp_path / "other", s3.store_url).sent == 3
    assert hash_store_files(s3.directory) == hash_store_files(store) | hash_store_files(tmp_path / "other")
    assert sync_store(s3.store_url, tmp_path / "office", surveys=["van2-0001"]).sent == 3
    assert hash_store_files(tmp_path / "office") == hash_store_files(tmp_path / "other")


def test_truncated_requests_are_retried(s3, large_store, tmp_path):
    attempted_requests = set()

    def truncate_first_attempt(request, forward):
        request_key = (request.line, request.headers.get("Range"))
        if request_key in attempted_requests:
            return forward(request)
        attempted_requests.add(request_key)
        if request.line.startswith("GET"):
            return replace(forward(request), is_truncated=True)
        return forward(replace(request, is_truncated=True))

    s3.handle_fault = truncate_first_attempt
    assert not sync_store(large_store, s3.store_url).faults
    assert not sync_store(s3.store_url, tmp_path / "office").faults
    assert hash_store_files(s3.directory) == hash_store_files(tmp_path / "office") == hash_store_files(large_store)
    assert list_sent_kinds(large_store) == ALL_KINDS
    assert len(s3.retry_delays_s) >= len(attempted_requests) > 15


def test_completed_upload_with_lost_response_is_not_repeated(s3, large_store):
    s3.inject_fault("POST uploadId", lambda request, forward: forward(request) and None, max_count=1)
    assert not sync_store(large_store, s3.store_url).faults
    assert len(s3.get_request_lines("partNumber")) == 3
    assert hash_store_files(s3.directory) == hash_store_files(large_store)


def test_killed_upload_resumes_at_its_chunk(s3, tmp_path):
    store = write_survey(tmp_path / "store", frame_size_bytes=s3_backend.CHUNK_BYTES).root
    upload_started = threading.Event()
    process_killed = threading.Event()

    def block_upload(request, forward):
        upload_started.set()
        process_killed.wait(120)
        return forward(replace(request, is_truncated=True))

    s3.inject_fault("partNumber=2", block_upload, max_count=1)
    with subprocess.Popen(
        [sys.executable, "-m", "crackgauge", "sync", "--store", store, "--to", s3.store_url]
    ) as process:
        try:
            assert upload_started.wait(120)
            assert sync_store(store, s3.store_url).busy
        finally:
            process.kill()
    process_killed.set()
    assert list_sent_kinds(store) == ["pictures", "results"]
    assert sync_store(store, s3.store_url).sent == 1
    assert len(s3.get_request_lines("partNumber=1")) == 1
    assert hash_store_files(s3.directory) == hash_store_files(store)
    assert list_sent_kinds(store) == ALL_KINDS


def test_expired_upload_restarts(s3, large_store):
    s3.inject_fault("partNumber=2", lambda *_: create_error_response(404, "NoSuchUpload"), max_count=1)
    assert not sync_store(large_store, s3.store_url).faults
    assert hash_store_files(s3.directory) == hash_store_files(large_store)


@pytest.mark.parametrize(
    ("request_pattern", "status", "code", "expected_message", "attempt_count"),
    [
        ("PUT", 403, "AccessDenied", "s3:PutObject", 1),
        ("PUT", 401, "Unauthorized", "credentials are rejected", 1),
        ("HEAD", 403, "", "credentials are rejected", 1),
        ("GET", 403, "RequestTimeTooSkewed", "clock", 1),
        ("PUT", 507, "XMinioStorageFull", "is full", 1),
        ("PUT", 403, "QuotaExceeded", "is full", 1),
        ("PUT", 503, "SlowDown", "503 SlowDown", 6),
    ],
)
def test_error_response_is_reported_without_receipts(
    cli, s3, store, request_pattern, status, code, expected_message, attempt_count
):
    s3.inject_fault(request_pattern, lambda *_: create_error_response(status, code))
    result = cli("sync", "--store", store, "--to", s3.store_url)
    assert result.exit_code == 1
    assert expected_message in result.stderr
    assert "waiting: 3" in result.stdout
    assert list_sent_kinds(store) == []
    assert len(s3.get_request_lines(request_pattern)) == attempt_count
    s3.clear_fault()
    assert not sync_store(store, s3.store_url).faults
    assert hash_store_files(s3.directory) == hash_store_files(store)
    assert list_sent_kinds(store) == ALL_KINDS


def test_retries_use_exponential_backoff(s3, store):
    s3.inject_fault("PUT", lambda *_: create_error_response(503, "SlowDown"), max_count=5)
    assert sync_store(store, s3.store_url).sent == 3
    assert hash_store_files(s3.directory) == hash_store_files(store)
    assert s3.retry_delays_s == sorted(s3.retry_delays_s)
    assert s3.retry_delays_s[0] <= 1
    assert s3.retry_delays_s[-1] >= 8


def test_captive_portal_response_creates_no_receipt(cli, s3, store):
    s3.handle_fault = lambda *_: replace(
        create_error_response(200, ""), body=b"<html><body>Welcome to the depot's Wi-Fi<br></body></html>"
    )
    result = cli("sync", "--store", store, "--to", s3.store_url)
    assert result.exit_code == 1
    assert s3.store_url in result.stderr
    assert list_sent_kinds(store) == []


def test_successful_put_without_object_creates_no_receipt(s3, store):
    s3.inject_fault("PUT", lambda *_: replace(create_error_response(200, ""), body=b""))
    assert sync_store(store, s3.store_url).faults
    assert list_sent_kinds(store) == []


def test_upload_corrupted_in_transit_is_retried(s3, large_store):
    s3.inject_fault(
        "PUT frames", lambda request, forward: forward(replace(request, body=flip_bit(request.body))), max_count=2
    )
    assert not sync_store(large_store, s3.store_url).faults
    assert hash_store_files(s3.directory) == hash_store_files(large_store)


@pytest.mark.parametrize("max_count", [1, 99])
def test_object_corrupted_after_upload_is_detected(s3, store, max_count):
    def corrupt_after_upload(request, forward):
        response = forward(request)
        corrupt_file(s3.directory / find_part(store, "results").name)
        s3.clear_server_cache()
        return response

    s3.inject_fault("PUT results", corrupt_after_upload, max_count)
    result = sync_store(store, s3.store_url)
    if max_count == 1:
        assert not result.faults
        assert hash_store_files(s3.directory) == hash_store_files(store)
    else:
        assert "corrupted" in result.faults[0]
        assert list_sent_kinds(store) == []


def test_corrupted_or_deleted_copy_loses_its_receipt_and_is_sent_again(s3, store):
    sync_store(store, s3.store_url)
    corrupt_file(s3.directory / find_part(store, "frames").name)
    (s3.directory / find_part(store, "pictures").name).unlink()
    s3.clear_server_cache()
    s3.inject_fault("PUT", lambda *_: create_error_response(403, "AccessDenied"))
    assert sync_store(store, s3.store_url).faults
    assert list_sent_kinds(store) == ["results"]
    s3.clear_fault()
    assert sync_store(store, s3.store_url).sent == 2
    assert hash_store_files(s3.directory) == hash_store_files(store)


def test_verify_detects_corruption_with_unchanged_etag(s3, store):
    sync_store(store, s3.store_url)
    frames = find_part(store, "frames")
    corrupt_file(s3.directory / frames.name)
    s3.clear_server_cache()
    corrupted_md5 = hashlib.md5((s3.directory / frames.name).read_bytes()).hexdigest()

    def restore_original_etag(request, forward):
        response = forward(request)
        return replace(response, body=response.body.replace(corrupted_md5.encode(), frames.md5.encode()))

    s3.inject_fault("list-type", restore_original_etag)
    assert sync_store(store, s3.store_url).sent == 0
    assert sync_store(store, s3.store_url, verify=True).sent == 1
    assert hash_store_files(s3.directory) == hash_store_files(store)


def test_corrupted_object_is_not_downloaded(cli, s3, store, tmp_path):
    sync_store(store, s3.store_url)
    corrupted_name = find_part(store, "results").name
    corrupt_file(s3.directory / corrupted_name)
    s3.clear_server_cache()
    result = cli("sync", "--store", s3.store_url, "--to", tmp_path / "office")
    assert result.exit_code == 1
    assert f"{corrupted_name} in {s3.store_url}" in result.stderr
    assert hash_store_files(tmp_path / "office") == {
        name: checksum for name, checksum in hash_store_files(store).items() if name != corrupted_name
    }


def test_corrupted_source_file_does_not_block_other_files(s3, store):
    corrupt_file(find_part(store, "results").path)
    assert "is damaged" in sync_store(store, s3.store_url).faults[0]
    assert list_sent_kinds(store) == ["frames", "pictures"]
    assert not s3.get_request_lines("PUT results")


@pytest.mark.parametrize("etag_format", ["multipart", "opaque"])
def test_multipart_and_opaque_etags_are_verified(s3, large_store, etag_format):
    content = find_part(large_store, "frames").path.read_bytes()
    chunk_bytes = s3_backend.CHUNK_BYTES
    chunk_digests = [
        hashlib.md5(content[offset : offset + chunk_bytes]).digest() for offset in range(0, len(content), chunk_bytes)
    ]
    etag = f"{hashlib.md5(b''.join(chunk_digests)).hexdigest()}-3" if etag_format == "multipart" else "0" * 32

    def replace_etag(request, forward):
        response = forward(request)
        return replace(response, headers=response.headers | {"etag": f'"{etag}"'})

    s3.inject_fault("HEAD frames", replace_etag)
    assert sync_store(large_store, s3.store_url).sent == 3
    assert len(s3.get_request_lines("GET -frames-")) == (0 if etag_format == "multipart" else 3)


def test_deleted_state_database_causes_no_upload(s3, store):
    sync_store(store, s3.store_url)
    shutil.rmtree(store / "sync")
    assert sync_store(store, s3.store_url).already_there == 3
    assert len(s3.get_request_lines("PUT")) == 3
    assert list_sent_kinds(store) == ALL_KINDS


def test_daily_cap_spreads_a_large_file_over_days(s3, large_store, clock):
    daily_results = []
    for date in ("2030-01-01", "2030-01-01", "2030-01-02"):
        clock.date = date
        s3.requests.clear()
        daily_results.append(
            (sync_store(large_store, s3.store_url, daily_cap_mb=1.2).capped, s3.count_uploaded_bytes())
        )
    assert [capped for capped, _ in daily_results] == [True, True, False]
    assert daily_results[1][1] == 0
    assert all(size_bytes <= 1.2e6 for _, size_bytes in daily_results)
    assert sum(size_bytes for _, size_bytes in daily_results) < compute_store_bytes(large_store) + 2000
    assert hash_store_files(s3.directory) == hash_store_files(large_store)


def test_failed_attempts_count_against_the_cap(s3, large_store):
    s3.inject_fault("partNumber", lambda *_: None)
    assert sync_store(large_store, s3.store_url, daily_cap_mb=2).capped
    assert 1e6 < s3.count_uploaded_bytes() <= 2e6


def test_cap_below_chunk_size_is_rejected(cli, s3, large_store):
    result = cli("sync", "--store", large_store, "--to", s3.store_url, "--daily-cap-mb", 0.5)
    assert result.exit_code == 2
    assert "1 MB or more" in result.stderr
    assert list_sent_kinds(large_store) == ["pictures", "results"]


def test_rate_limit_applies_to_upload_and_download(s3, store, clock, tmp_path):
    for source, destination in ((store, s3.store_url), (s3.store_url, tmp_path / "office")):
        start_time_s = clock.now_s
        assert sync_store(source, destination, rate_mb_s=0.01).sent == 3
        assert clock.now_s - start_time_s == pytest.approx(compute_store_bytes(store) / 1e4, rel=0.03)


def test_audit_rotates_through_directories(s3, tmp_path, monkeypatch):
    monkeypatch.setattr("edge.sync.synchronizer.MAX_AUDITED_FILES", 3)
    for survey in "abc":
        write_survey(tmp_path / "store", survey)
    sync_store(tmp_path / "store", s3.store_url)
    s3.requests.clear()
    for _ in range(3):
        sync_store(tmp_path / "store", s3.store_url)
    assert len(s3.get_request_lines()) == len(set(s3.get_request_lines())) == 3
    shutil.rmtree(s3.directory)
    s3.clear_server_cache()
    assert sync_store(tmp_path / "store", s3.store_url).sent == 9


def test_paginated_listing_ignores_foreign_objects(s3, store, tmp_path):
    sync_store(store, s3.store_url)
    for index in range(1001):
        (s3.directory / "surveys" / "van1-0001" / f"0-note-{index}.txt").touch()
    s3.clear_server_cache()
    assert sync_store(s3.store_url, tmp_path / "office").sent == 3
    assert s3.get_request_lines("continuation-token")
    assert len(list((tmp_path / "office/surveys/van1-0001").iterdir())) == 3


@pytest.mark.parametrize(
    ("source", "expected_message"), [("s3://fleet/typo", "no store in"), ("s3://none/x", "no such bucket")]
)
def test_wrong_bucket_or_prefix_is_reported(cli, s3, tmp_path, source, expected_message):
    result = cli("sync", "--store", source, "--to", tmp_path / "office")
    assert result.exit_code == 1
    assert expected_message in result.stderr
