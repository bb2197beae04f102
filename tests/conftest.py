"""Points the tests at the build folder named by RELAXC_BUILD (default: build/)."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = (ROOT / os.environ.get("RELAXC_BUILD", "build")).resolve()

# Test modules import relaxc as they are collected.
sys.path.insert(0, str(BUILD / "python"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long sweeps")


def pytest_configure(config):
    if not (BUILD / "python" / "relaxc").is_dir():
        raise pytest.UsageError(f"{BUILD} holds no build with the Python package: run make")
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The programs that tests start import what the tests do.
    folders = [BUILD / "python", ROOT / "tests", *config.getini("pythonpath")]
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join([*map(str, folders), *inherited])
    cache = tempfile.mkdtemp(prefix="relaxc-tests-")
    os.environ["RELAXC_CACHE_DIR"] = cache
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="needs --full"))


@pytest.fixture(scope="session")
def full(request):
    """Whether --full was given."""
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def cli():
    """cli("opt", path) runs the command, checks its exit status and gives the finished process."""

    def run(*args, status=0, env=None, **options):
        done = subprocess.run(
            [BUILD / "relaxc", *map(str, args)],
            capture_output=True,
            text=True,
            timeout=600,
            env={**os.environ, **(env or {})},
            **options,
        )
        assert status is None or done.returncode == status, done.stderr
        return done

    return run
