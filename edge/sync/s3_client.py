"""An S3 client with TLS verification, rate limiting, retries, and error messages that never contain credentials."""

import os
import random
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import boto3
import botocore.session
import urllib3
from botocore import exceptions as boto_errors
from botocore.config import Config
from loguru import logger

from crackgauge_core.errors import InputError, SetupError
from edge.sync.rate_limiter import Clock, RateLimiter, ThrottledBody

T = TypeVar("T")

MAX_RETRY_DELAYS_S = (1, 2, 4, 8, 16)
CONNECT_TIMEOUT_S = 30
READ_TIMEOUT_S = 120
REQUEST_OVERHEAD_BYTES = 2000  # approximate size of the request and response headers
MAX_ERROR_CODE_LENGTH = 40
_STORAGE_FULL = "the storage is full; free space and run sync again"
_CREDENTIALS_REJECTED = "the credentials are rejected"
_UPLOAD_CORRUPTED = "the data was corrupted in transit"
_REASONS_BY_CODE = {
    "AccessDenied": "permission denied; grant s3:ListBucket, s3:GetObject and s3:PutObject",
    "InvalidAccessKeyId": "the access key is unknown; check AWS_ACCESS_KEY_ID",
    "SignatureDoesNotMatch": "the secret key is wrong; check AWS_SECRET_ACCESS_KEY",
    "ExpiredToken": "the credentials have expired",
    "RequestTimeTooSkewed": "the system clock differs from the server's; synchronize it",
    "NoSuchBucket": "there is no such bucket",
    "BadDigest": _UPLOAD_CORRUPTED,
    "XAmzContentSHA256Mismatch": _UPLOAD_CORRUPTED,
    "QuotaExceeded": _STORAGE_FULL,
    "XMinioAdminBucketQuotaExceeded": _STORAGE_FULL,
}
_REASONS_BY_STATUS = {401: _CREDENTIALS_REJECTED, 403: _CREDENTIALS_REJECTED, 507: _STORAGE_FULL}
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)
_RETRYABLE_CODES = (
    "BadDigest",
    "XAmzContentSHA256Mismatch",
    "IncompleteBody",
    "RequestTimeout",
    "InternalError",
    "SlowDown",
)
_UNREACHABLE_ERRORS = (
    boto_errors.EndpointConnectionError,
    boto_errors.ConnectTimeoutError,
    boto_errors.ProxyConnectionError,
)
_DISCONNECT_ERRORS = (
    boto_errors.ConnectionError,
    boto_errors.HTTPClientError,
    boto_errors.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)


class S3RequestError(InputError):
    """A request failed permanently. `code` is the S3 error code, or empty if the server sent none."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class _Failure(NamedTuple):
    reason: str
    is_retryable: bool
    code: str = ""


class S3Client:
    def __init__(self, url: str, endpoint_url: str | None, clock: Clock) -> None:
        self._boto_client = _create_boto_client(endpoint_url)
        self._clock = clock
        endpoint = urlsplit(self._boto_client.meta.endpoint_url)
        if "@" in endpoint.netloc or endpoint.query:
            raise SetupError(
                "the endpoint URL must not contain credentials or a query; "
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if endpoint.scheme == "http" and endpoint.hostname not in ("localhost", "127.0.0.1", "::1"):
            logger.warning(f"the connection to {endpoint.netloc} has no TLS, so surveys are sent unencrypted")
        self.name = f"{url} at {endpoint.netloc}"

    def attach_rate_limiter(self, rate_limiter: RateLimiter) -> None:
        def limit_request(request: Any, **_: Any) -> None:
            rate_limiter.consume_quota(REQUEST_OVERHEAD_BYTES + int(request.headers.get("Content-Length", 0)))
            if hasattr(request.body, "getvalue"):  # Wrap the body after signing, which also reads it.
                request.body = ThrottledBody(request.body.getvalue(), rate_limiter)

        def limit_listing(http_response: Any, **_: Any) -> None:
            rate_limiter.record_usage(len(http_response.content))
            rate_limiter.throttle_transfer(len(http_response.content))

        self._boto_client.meta.events.register("before-send.s3", limit_request)
        self._boto_client.meta.events.register("after-call.s3.ListObjectsV2", limit_listing)

    def call_with_retries(self, send_request: Callable[[Any], T]) -> T:
        """Call `send_request` with the boto3 client. Retry transient failures with exponential backoff."""
        max_delays_s = iter(MAX_RETRY_DELAYS_S)
        while True:
            try:
                return send_request(self._boto_client)
            except (boto_errors.ClientError, boto_errors.BotoCoreError, urllib3.exceptions.HTTPError) as error:
                failure = _classify_error(error)
            max_delay_s = next(max_delays_s, None)
            if not failure.is_retryable or max_delay_s is None:
                raise S3RequestError(f"{self.name}: {failure.reason}", failure.code)
            delay_s = max_delay_s * random.uniform(0.5, 1)  # Jitter keeps vehicles from retrying simultaneously.
            logger.warning(f"{self.name}: {failure.reason}; retrying in {delay_s:.1f} s")
            self._clock.sleep(delay_s)


def create_session(allow_instance_metadata: bool) -> botocore.session.Session:
    """By default botocore queries the EC2 metadata address, on whatever network the vehicle has joined."""
    session = botocore.session.Session()
    if not allow_instance_metadata:
        session.set_config_variable("defaults_mode", "legacy")  # The mode "auto" queries it for the region.
        session.get_component("credential_provider").remove("iam-role")
    return session


def _create_boto_client(endpoint_url: str | None) -> Any:
    config = Config(
        request_checksum_calculation="when_required",  # Many S3-compatible servers reject boto3's default checksums.
        response_checksum_validation="when_required",
        retries={"total_max_attempts": 1},
        connect_timeout=CONNECT_TIMEOUT_S,
        read_timeout=READ_TIMEOUT_S,
    )
    try:
        session = create_session(os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false")
        if session.get_credentials() is None:
            raise SetupError(
                "there are no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "
                "or set AWS_EC2_METADATA_DISABLED=false to use an EC2 instance role"
            )
        verify = session.get_config_variable("ca_bundle") or True  # An empty value would disable verification.
        return boto3.Session(botocore_session=session).client(
            "s3", endpoint_url=endpoint_url, config=config, verify=verify
        )
    except (boto_errors.ProfileNotFound, boto_errors.PartialCredentialsError, boto_errors.ConfigParseError) as error:
        raise SetupError(f"the AWS settings are invalid: {error}") from None
    except boto_errors.BotoCoreError as error:  # Its message may contain a secret.
        raise SetupError(f"the AWS settings or credentials cannot be loaded ({type(error).__name__})") from None
    except ValueError:
        raise SetupError("--endpoint-url or AWS_ENDPOINT_URL must be a URL such as https://s3.example.org") from None


def _classify_error(error: Exception) -> _Failure:
    """The reason never includes the message of `error`, in which servers and libraries can quote credentials."""
    if isinstance(error, boto_errors.ClientError):
        return _classify_response(error.response)
    if isinstance(error, boto_errors.SSLError) and re.search("CERTIFICATE_VERIFY_FAILED|hostname|Errno", str(error)):
        reason = "the TLS certificate cannot be verified; check the clock, or set AWS_CA_BUNDLE for a private CA"
        return _Failure(reason, is_retryable=False)
    if isinstance(error, boto_errors.HTTPClientError) and isinstance(error.kwargs.get("error"), ValueError):
        return _Failure("the credentials contain a line break or another invalid character", is_retryable=False)
    if isinstance(error, _UNREACHABLE_ERRORS):
        return _Failure("the server is unreachable", is_retryable=True)
    if isinstance(error, _DISCONNECT_ERRORS):
        return _Failure("the connection was dropped", is_retryable=True)
    return _Failure(f"the request failed ({type(error).__name__})", is_retryable=False)


def _classify_response(response: dict[str, Any]) -> _Failure:
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    code = re.sub(r"\W.*", "", str(response.get("Error", {}).get("Code", "")))[:MAX_ERROR_CODE_LENGTH]
    explanation = _REASONS_BY_CODE.get(code) or _REASONS_BY_STATUS.get(status)
    if explanation is None and status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        explanation = "the server is overloaded, failing or full"
    is_retryable = explanation != _STORAGE_FULL and (code in _RETRYABLE_CODES or status in _RETRYABLE_STATUSES)
    reason = f"the server responded with {status}"
    if code not in ("", str(status)):
        reason += f" {code}"
    if explanation:
        reason += f": {explanation}"
    return _Failure(reason, is_retryable, code)
