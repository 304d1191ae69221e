"""How large some values of an Arrow array are, found from its offsets and without copying them."""

import numpy as np
import pyarrow as pa

from nearish.memory import Array

VALUE_BYTES = 8  # what each value counts for, beside its contents: a number, an offset or a null


def size_of(values: pa.Array, starts: Array, stops: Array) -> int:
    """The bytes in these ranges of `values`, which may overlap. A dict's keys count each time that they occur."""
    count = int((stops - starts).sum())
    if not count:
        return 0
    size = count * VALUE_BYTES
    if isinstance(values, pa.LargeStringArray | pa.LargeBinaryArray):
        offsets = np.frombuffer(values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset)
        return size + int((offsets[stops] - offsets[starts]).sum())
    if isinstance(values, pa.ListArray | pa.LargeListArray):  # a map is a list too
        offsets = np.asarray(values.offsets)
        return size + size_of(values.values, offsets[starts].astype(np.int64), offsets[stops].astype(np.int64))
    if isinstance(values, pa.StructArray):
        fields = enumerate(values.type.names)
        return size + sum(count * len(key) + size_of(values.field(at), starts, stops) for at, key in fields)
    return max(size, int(count * (values.nbytes // len(values))))  # the rest have one width, or are rare
