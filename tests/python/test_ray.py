"""The Ray example, on a local cluster. Needs `pip install 'ray[data]'`."""

import sys

import pytest
from conftest import ROOT
from native import needs, run


@pytest.mark.full
@needs("unshare", "ip")
def test_a_session_maps_over_a_data_set():
    pytest.importorskip("ray")
    # Ray may look for cloud services as it starts, so it gets a network with only a loopback.
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "-"]
    example = ["env", "RAY_USAGE_STATS_ENABLED=0", sys.executable, ROOT / "examples/ray_batch.py"]
    assert "10000 of 10000 noisy images are sevens" in run(*isolated, *example)
