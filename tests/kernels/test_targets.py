"""The other instruction sets: run wherever this processor can, and otherwise compiled and inspected."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

import nearish
from nearish.simd.target import FEATURES, TARGET, has_sdot

X86 = platform.machine().lower() in ("x86_64", "amd64")
PROCESSORS = {
    "plain": ("generic", ""),
    "avx2": ("haswell", "+avx2,+fma,+f16c"),
    "avx512": ("cascadelake", "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512vl,+avx512dq,+avx512vnni"),
}


def run_as(target, *arguments):
    name, features = PROCESSORS[target]
    env = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "EXPECTED_TARGET": target}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("target", [name for name in PROCESSORS if name != TARGET])
def test_the_operations(target):
    if not {feature[1:] for feature in PROCESSORS[target][1].split(",") if feature} <= FEATURES:
        pytest.skip(f"this processor cannot run {target}")
    run_as(
        target,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--noconftest",
        Path(__file__).with_name("test_operations.py"),
    )


@pytest.mark.skipif(not X86, reason="Numba compiles for its own architecture")
def test_avx512_compiles_to_its_own_instructions():
    code = run_as(
        "avx512",
        "-c",
        "from nearish.kernels.walk import walk as f\n"
        "from nearish.simd.jit import signature_of\n"
        "f.compile(signature_of(f.py_func))\n"
        "print(f.inspect_asm(f.signatures[0]))",
    )
    for instruction in ("vpdpbusd", "vpshufb", "compress"):
        assert any(instruction in line and "zmm" in line for line in code.splitlines())


@pytest.mark.parametrize(("processor", "expected"), [("neoverse-n1", True), ("apple-m1", True), ("cortex-a72", False)])
def test_arm_processors_with_a_dot_product_are_known_by_name(processor, expected):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    assert has_sdot("aarch64-unknown-linux-gnu", processor, "+neon") == expected


def test_one_file_serves_on_another_instruction_set(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(3100, 40)).astype(np.float32)
    index = nearish.build(vectors[100:], metric="cosine", kind="graph", precision="float16")
    index.save(tmp_path / "index")
    np.save(tmp_path / "queries.npy", vectors[:100])
    script = (
        "import sys, nearish, numpy as np\n"
        "np.save(sys.argv[3], nearish.open(sys.argv[1]).search(np.load(sys.argv[2]), effort=40).ids)"
    )
    run_as("plain", "-c", script, tmp_path / "index", tmp_path / "queries.npy", tmp_path / "found.npy")
    assert nearish.recall(np.load(tmp_path / "found.npy"), index.search(vectors[:100], effort=40).ids) > 0.99
