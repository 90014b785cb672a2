import os
import ssl
import subprocess

import pytest
from loguru import logger

from edge.sync.s3_client import create_session
from tests.support.store_factory import ALL_KINDS, list_sent_kinds
from tests.sync.proxy import Proxy, create_error_response


@pytest.fixture
def run_sync(cli, s3, store):
    """Run sync, and assert that no credential appears in its output, its log or the store."""
    secrets = [os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"], "hunter2"]
    log_messages = []
    sink_id = logger.add(log_messages.append, level="TRACE")

    def run_and_check_output(*args):
        result = cli("sync", "--store", store, "--to", s3.store_url, *args)
        file_contents = (path.read_bytes().decode("latin-1") for path in store.rglob("*") if path.is_file())
        all_output = "".join([result.stdout, result.stderr, *log_messages, *file_contents])
        assert not [secret for secret in secrets if secret in all_output]
        return result

    yield run_and_check_output
    logger.remove(sink_id)


def test_credentials_in_error_response_are_not_leaked(run_sync, s3, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2")
    for status in (403, 503):
        s3.handle_fault = lambda request, _, status=status: create_error_response(
            status, "UnknownCode", str(request.headers)
        )
        assert run_sync().exit_code == 1


@pytest.mark.parametrize(
    ("name", "value", "status", "expected_message"),
    [
        ("AWS_SESSION_TOKEN", "hunter2\r\n", 1, "line break"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2", 1, "secret key is wrong"),
        ("AWS_ACCESS_KEY_ID", "hunter2", 1, "access key is unknown"),
        ("AWS_ACCESS_KEY_ID", "", 2, "no S3 credentials"),
        ("AWS_SECRET_ACCESS_KEY", "", 2, "AWS_SECRET_ACCESS_KEY"),
        ("AWS_PROFILE", "depot", 2, "depot"),
    ],
)
def test_invalid_credentials_are_reported(run_sync, store, monkeypatch, name, value, status, expected_message):
    monkeypatch.setenv(name, value)
    result = run_sync()
    assert result.exit_code == status
    assert expected_message in result.stderr
    assert list_sent_kinds(store) == []


def test_passwords_in_urls_are_rejected(run_sync, s3):
    for args in (
        ("--to", "s3://me:hunter2@fleet/x"),
        ("--endpoint-url", s3.url.replace("//", "//me:hunter2@")),
        ("--endpoint-url", "me:hunter2@127.0.0.1"),
    ):
        assert run_sync(*args).exit_code == 2
    assert not s3.requests
    assert run_sync().exit_code == 0


@pytest.mark.parametrize("is_allowed", [False, True])
def test_instance_metadata_provider_is_opt_in(is_allowed, monkeypatch):
    """Inspects the configuration only; no credentials are loaded."""
    monkeypatch.setenv("AWS_DEFAULTS_MODE", "auto")
    session = create_session(is_allowed)
    methods = [provider.METHOD for provider in session.get_component("credential_provider").providers]
    assert ("iam-role" in methods) == is_allowed
    assert (session.get_config_variable("defaults_mode") == "auto") == is_allowed


def test_tls_certificate_is_verified(run_sync, s3, store, program, tmp_path, monkeypatch):
    args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = [program("openssl"), *args.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with Proxy(s3.upstream_port, tls_context) as tls_proxy:
        assert "certificate cannot be verified" in run_sync("--endpoint-url", tls_proxy.url).stderr
        monkeypatch.setenv("AWS_CA_BUNDLE", "")
        assert "certificate cannot be verified" in run_sync("--endpoint-url", tls_proxy.url).stderr
        assert not tls_proxy.requests
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "cert.pem"))
        assert run_sync("--endpoint-url", tls_proxy.url).exit_code == 0
        assert list_sent_kinds(store) == ALL_KINDS
