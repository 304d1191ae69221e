"""The instruction set that Numba compiles for: the host's, unless NUMBA_CPU_FEATURES names another."""

from numba.core import codegen, config

_listed = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(feature[1:] for feature in _listed.split(",") if feature.startswith("+"))

_NEEDS = {
    "avx512": {"avx512f", "avx512bw", "avx512vnni"},
    "avx2": {"avx2", "fma", "f16c"},
    "neon": {"dotprod"},
    "plain": set(),
}
TARGET = next(name for name, needs in _NEEDS.items() if needs <= FEATURES)
