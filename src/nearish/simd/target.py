"""The instruction set that Numba compiles for: the host's, unless NUMBA_CPU_NAME and NUMBA_CPU_FEATURES say."""

from llvmlite import binding
from numba.core import codegen, config

_BYTE_PRODUCT = """
define i32 @product(<16 x i8> %x, <16 x i8> %y) {
  %a = sext <16 x i8> %x to <16 x i32>
  %b = sext <16 x i8> %y to <16 x i32>
  %c = mul <16 x i32> %a, %b
  %d = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %c)
  ret i32 %d
}
"""
_X86 = {"avx512": {"avx512f", "avx512bw", "avx512vnni"}, "avx2": {"avx2", "fma", "f16c"}, "plain": set()}


def has_sdot(triple: str, processor: str, features: str) -> bool:
    """Whether LLVM uses Arm's dot product here. It knows that from the processor's name, and lists no feature."""
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=processor, features=features)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_BYTE_PRODUCT))


_listed = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(feature[1:] for feature in _listed.split(",") if feature.startswith("+"))
TARGET = next(name for name, needs in _X86.items() if needs <= FEATURES)
if (_triple := binding.get_process_triple()).startswith(("aarch64", "arm64")):
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    TARGET = "neon" if has_sdot(_triple, config.CPU_NAME or binding.get_host_cpu_name(), _listed) else "plain"
