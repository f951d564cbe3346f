"""The image's entrypoint, without an image, on made-up processors."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
SCRIPT = Path(__file__).parents[2] / "deploy/entrypoint.sh"
NEEDED = ["avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"]


@pytest.fixture
def enter(tmp_path):
    """Gives the processor that Numba is told of, and what the entrypoint said."""

    def enter_on(machine, flags, **environment):
        cpuinfo, uname = tmp_path / "cpuinfo", tmp_path / "uname"
        if flags is not None:
            cpuinfo.write_text(f"processor\t: 0\nflags\t\t: fpu avx_vnni {' '.join(flags)}\n" * 2)
        uname.write_text(f"#!/bin/sh\necho {machine}\n")
        uname.chmod(0o755)
        script = SCRIPT.read_text().replace("/proc/cpuinfo", str(cpuinfo))
        environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "NUMBA_CACHE_DIR": "unused"}
        command = ["sh", "-c", script, "entrypoint", "sh", "-c", "echo ${NUMBA_CPU_NAME-host}"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return done.stdout.strip(), done.stderr

    return enter_on


def test_a_baseline_processor_takes_the_images_kernels(enter):
    assert enter("x86_64", NEEDED) == ("x86-64-v3", "")
    assert enter("aarch64", []) == ("generic", "")


@pytest.mark.parametrize("absent", NEEDED)
def test_an_older_processor_compiles_its_own_and_says_why(enter, absent):
    processor, said = enter("x86_64", [flag for flag in NEEDED if flag != absent])
    assert processor == "host"
    assert f"lacks {absent}," in said


def test_an_unknown_processor_compiles_its_own(enter):
    assert enter("x86_64", None)[0] == "host"


@pytest.mark.parametrize("chosen", ["host", "x86-64-v2"])
def test_a_chosen_processor_stands(enter, chosen):
    assert enter("x86_64", [], NUMBA_CPU_NAME=chosen) == (chosen, "")
