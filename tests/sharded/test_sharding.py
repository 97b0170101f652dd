"""jax fixes its number of devices when it starts, so sharding is checked in a process apart."""

import os
import subprocess
import sys
from pathlib import Path


def test_sharding_on_eight_virtual_devices():
    command = [sys.executable, "-m", "pytest", "-q", *Path(__file__).parent.glob("checks*.py")]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
