#!/usr/bin/env bash
# Runs the kernel tests on the NEON path from x86 Debian, under qemu-user. Needs qemu-user, uv, and root for apt.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=${ARM_ROOT:-${TMPDIR:-/tmp}/nearish-arm}

if [ ! -x "$root/usr/bin/python3.11" ]; then
    mkdir -p "$root/lists/partial" "$root/debs"
    arm=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists="$root/lists"
         -o Dir::State::status=/dev/null -o Dir::Cache="$root/debs" -o Dir::Cache::Archives="$root/debs")
    apt-get "${arm[@]}" -qq update
    apt-get "${arm[@]}" -qq -y --download-only --no-install-recommends install python3.11 libstdc++6
    for package in "$root"/debs/*.deb; do dpkg -x "$package" "$root"; done
fi
uv pip install -q --target "$root/site" --python-version 3.11 --python-platform aarch64-manylinux_2_28 \
    . pytest pytest-xdist

NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon EXPECTED_TARGET=neon PYTHONPATH="src:$root/site" \
    qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3.11" -m pytest -q -p no:cacheprovider --noconftest \
    "${@:-tests/kernels/test_operations.py}"
