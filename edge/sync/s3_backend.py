"""The sync backend for a store in an S3 bucket."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from crackgauge_core.fileio.state_database import StateDatabase
from edge.store.parts import compute_md5
from edge.sync.protocols import ChecksumMismatchError, Source, SourceFileError, SyncFile
from edge.sync.rate_limiter import RateLimiter
from edge.sync.s3_client import S3Client, S3RequestError

CHUNK_BYTES = 5 << 20  # S3's minimum part size; a dropped connection repeats at most one chunk
UPLOAD_TOPIC = "upload"  # in the state database: file name to (upload id, completed parts)
_EXPIRED_UPLOAD_CODES = ("NoSuchUpload", "InvalidPart")


class S3Backend:
    """Implements both `Source` and `Destination`."""

    is_metered = True

    def __init__(
        self, client: S3Client, bucket: str, prefix: str, state_database: StateDatabase, rate_limiter: RateLimiter
    ) -> None:
        self.name = client.name
        self._client = client
        self._bucket = bucket
        self._prefix = prefix
        self._state_database = state_database
        self._rate_limiter = rate_limiter
        client.attach_rate_limiter(rate_limiter)

    def list_files(self, directory: str) -> Iterator[SyncFile]:
        pagination: dict[str, str] = {}
        while True:
            page = self._call_operation("list_objects_v2", Prefix=f"{self._prefix}{directory}/", **pagination)
            for item in page.get("Contents", ()):
                if file := SyncFile.parse_name(item["Key"].removeprefix(self._prefix), item["Size"], _get_etag(item)):
                    yield file
            if not page.get("IsTruncated"):
                return
            pagination = {"ContinuationToken": page["NextContinuationToken"]}

    def read_chunks(self, file: SyncFile, offset: int, chunk_bytes: int) -> Iterator[bytes]:
        chunk_bytes = min(chunk_bytes, CHUNK_BYTES)
        for start in range(offset, file.size_bytes, chunk_bytes):
            size_bytes = min(chunk_bytes, file.size_bytes - start)
            try:
                yield self._client.call_with_retries(partial(self._download_range, file, start, size_bytes))
            except S3RequestError as error:
                if error.code in ("NoSuchKey", "InvalidObjectState"):
                    raise SourceFileError(f"is deleted or in an archive storage class ({error.code})") from None
                raise

    def was_evicted(self, file: SyncFile) -> bool:
        """No daemon evicts objects from a bucket."""
        return False

    def update_receipt(self, file: SyncFile, destination_name: str, is_verified: bool) -> None:
        """A bucket keeps no receipts, because nothing is evicted from it."""

    def verify_copy(self, copy: SyncFile, source: Source, read_back: bool) -> bool:
        """Compare the ETag. If it is not derived from MD5, as with KMS encryption, download the object and hash it."""
        if not read_back and _has_expected_etag(copy, source):
            return True
        self._rate_limiter.check_quota(copy.size_bytes)
        return compute_md5(self.read_chunks(copy, 0, CHUNK_BYTES)) == copy.md5

    def receive_file(self, file: SyncFile, source: Source) -> SyncFile | None:
        chunk_digests = _compute_chunk_digests(file, source)
        key = self._prefix + file.name
        try:
            if len(chunk_digests) > 1:
                self._upload_multipart(file, source, chunk_digests)
            else:
                content = b"".join(source.read_chunks(file, 0, CHUNK_BYTES))
                content_md5 = _encode_digest(bytes.fromhex(file.md5))
                self._call_operation("put_object", Key=key, Body=content, ContentMD5=content_md5)
        except S3RequestError as error:
            # An unknown upload id may belong to a completed upload whose response was lost, so check the object.
            if error.code not in _EXPIRED_UPLOAD_CODES:
                raise
        self._state_database.delete_value(UPLOAD_TOPIC, file.name)
        try:
            response = self._call_operation("head_object", Key=key)
        except S3RequestError as error:
            if error.code in ("404", "NoSuchKey"):
                return None
            raise
        copy = replace(file, size_bytes=response["ContentLength"], revision=_get_etag(response))
        if copy.size_bytes != file.size_bytes:
            return None
        etag_matches = copy.revision in (file.md5, _compute_multipart_etag(chunk_digests))
        return copy if etag_matches or self.verify_copy(copy, source, read_back=True) else None

    def _call_operation(self, operation: str, **arguments: Any) -> dict[str, Any]:
        return self._client.call_with_retries(
            lambda boto_client: getattr(boto_client, operation)(Bucket=self._bucket, **arguments)
        )

    def _download_range(self, file: SyncFile, start: int, size_bytes: int, boto_client: Any) -> bytes:
        self._rate_limiter.check_quota(size_bytes)
        byte_range = f"bytes={start}-{start + size_bytes - 1}"
        response = boto_client.get_object(Bucket=self._bucket, Key=self._prefix + file.name, Range=byte_range)
        self._rate_limiter.record_usage(size_bytes)
        content = bytearray()
        with closing(response["Body"]) as body:
            while len(content) <= size_bytes and (block := body.read(self._rate_limiter.block_bytes)):
                self._rate_limiter.throttle_transfer(len(block))
                content += block
        return bytes(content)

    def _upload_multipart(self, file: SyncFile, source: Source, chunk_digests: list[bytes]) -> None:
        """Resume after the last part that the state database records."""
        key = self._prefix + file.name
        upload_id, completed_parts = self._state_database.get_value(UPLOAD_TOPIC, file.name, (None, []))
        if upload_id is None:
            upload_id = self._call_operation("create_multipart_upload", Key=key)["UploadId"]
            self._state_database.set_value(UPLOAD_TOPIC, file.name, (upload_id, completed_parts))
        call_upload_operation = partial(self._call_operation, Key=key, UploadId=upload_id)
        chunks = source.read_chunks(file, len(completed_parts) * CHUNK_BYTES, CHUNK_BYTES)
        for index, chunk in enumerate(chunks, start=len(completed_parts)):
            content_md5 = _encode_digest(chunk_digests[index])
            response = call_upload_operation("upload_part", PartNumber=index + 1, Body=chunk, ContentMD5=content_md5)
            completed_parts.append({"PartNumber": index + 1, "ETag": response["ETag"]})
            self._state_database.set_value(UPLOAD_TOPIC, file.name, (upload_id, completed_parts))
        call_upload_operation("complete_multipart_upload", MultipartUpload={"Parts": completed_parts})


def _compute_chunk_digests(file: SyncFile, source: Source) -> list[bytes]:
    """Return the MD5 digest of each chunk. Raise `ChecksumMismatchError` if the source file is damaged."""
    file_hash = hashlib.md5(usedforsecurity=False)
    chunk_digests = []
    for chunk in source.read_chunks(file, 0, CHUNK_BYTES):
        file_hash.update(chunk)
        chunk_hash = hashlib.md5(chunk, usedforsecurity=False) if file.size_bytes > CHUNK_BYTES else file_hash
        chunk_digests.append(chunk_hash.digest())
    if file_hash.hexdigest() != file.md5:
        raise ChecksumMismatchError
    return chunk_digests


def _compute_multipart_etag(chunk_digests: list[bytes]) -> str:
    return f"{compute_md5(chunk_digests)}-{len(chunk_digests)}"


def _has_expected_etag(copy: SyncFile, source: Source) -> bool:
    is_multipart = "-" in copy.revision
    expected_etag = _compute_multipart_etag(_compute_chunk_digests(copy, source)) if is_multipart else copy.md5
    return copy.revision == expected_etag


def _get_etag(response: dict[str, Any]) -> str:
    return response.get("ETag", "").strip('"')


def _encode_digest(digest: bytes) -> str:
    """Format an MD5 digest for the Content-MD5 header."""
    return base64.b64encode(digest).decode()
