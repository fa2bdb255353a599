"""Fixtures that the tests of faults share with those of clusters."""

import fsspec
import pytest

from tests.cluster.services import S3, WEED


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if WEED is None:
        pytest.skip("SeaweedFS (`weed`) is not installed")
    with S3(tmp_path_factory.mktemp("s3")) as server:
        server.variables["AWS_MAX_ATTEMPTS"] = "1"  # The client's own retries would hide a short outage.
        yield server
        server.link.cut()


@pytest.fixture(scope="module")
def s3(s3_server):
    """A real S3 server, which this process and those that it starts are set up to use."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_server.variables.items():
            patch.setenv(name, value)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        yield s3_server
        fsspec.get_filesystem_class("s3").clear_instance_cache()
