"""Reading a file by pages, several reads in flight, each page checked against its checksum.

Reads are asked for with consecutive tickets and taken in that order, so no result depends on the disk's timing.
Direct reads use Linux's asynchronous calls. Where those are refused, the system is told what will be read, and reads
ahead into its own cache.
"""

from nearish.simd import portable as v
from nearish.simd import system
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import I32, I64, U8, Struct, as_u8

PAGE = 4096
DEPTH = 32  # reads that may be in flight
SLOT = 16 * PAGE  # the most bytes in one
CACHED, HINTED, SUBMITTED, ARRIVED = range(4)


class Pages(Struct):
    descriptor: int
    direct: int  # the same file opened to bypass the system's cache, or −1
    offset: int  # of page 0 in the file
    sums: I32
    cache: U8  # page p may be in slot p mod `slots`
    tags: I64  # for each slot, 1 + its page
    slots: int
    fault: I64  # 1 + the latest page that could not be read whole


class Read(Struct, mutable=True):
    """Linux's `struct iocb`, and then what the read is for."""

    data: int
    key: int
    operation: int
    buffer: int
    size: int
    offset: int
    reserved: int
    flags: int
    page: int
    skip: int  # bytes before those wanted
    stage: int


class Reader(Struct, mutable=True):
    """One thread's reads."""

    context: int  # for asynchronous reads: 0 until the first, and −1 if they are refused
    reads: Read
    buffers: U8
    waiting: I64  # the addresses of the reads that are yet to be submitted
    waiting_size: int
    events: I64
    counts: I64  # the pages read from the file, and those found in the cache


@routine
def checksum(page: U8) -> int:
    state = v.splat_int(1)
    for i in range(0, PAGE, 64):
        state = v.mixed(state + v.load_ints(page + i))
    total = 0
    for i in range(16):
        total = total * 0x2545F491 + v.lane(state, i)
    return total << 32 >> 32


@kernel
def checksum_pages(pages: U8, count: int, out: I32) -> None:
    for i in range(count):
        out[i] = checksum(pages + i * PAGE)


@inline
def copy(source: U8, size: int, target: U8) -> None:
    """In whole vectors."""
    for i in range(0, size, 64):
        v.store(target + i, v.load_ints(source + i))


@routine
def _from_cache(p: Pages, page: int, count: int, buffer: U8) -> bool:
    """The cache needs no lock: a page that another thread is replacing fails its checksum."""
    for i in range(count):
        slot = (page + i) % p.slots
        if p.tags[slot] != page + i + 1:
            return False
        copy(p.cache + slot * PAGE, PAGE, buffer + i * PAGE)
        if checksum(buffer + i * PAGE) != p.sums[page + i]:
            return False
    return True


@routine
def _asynchronous(io: Reader) -> bool:
    if io.context == 0:
        events = io.events
        events[0], at = 0, system.address(as_u8(events))
        allowed = system.io_setup(DEPTH, at) == 0 and system.io_getevents(events[0], 0, 1, at, 0) == 0
        io.context = events[0] if allowed else -1
    return io.context != -1


@routine
def ask(p: Pages, io: Reader, ticket: int, start: int, size: int, hint: bool) -> None:
    """Ask for some bytes. Without `hint`, reading ahead is left to the system, which does better at long runs."""
    slot, page = ticket % DEPTH, start // PAGE
    read, buffer, count = io.reads + slot, io.buffers + slot * SLOT, (start + size - 1) // PAGE - page + 1
    read.page, read.skip, read.size, read.offset = page, start % PAGE, count * PAGE, p.offset + page * PAGE
    if p.slots and _from_cache(p, page, count, buffer):
        read.stage = CACHED
        io.counts[1] += count
        return
    io.counts[0] += count
    read.stage = HINTED
    if hint and p.direct >= 0 and _asynchronous(io):
        read.data, read.operation, read.buffer = slot, p.direct << 32, system.address(buffer)
        io.waiting[io.waiting_size] = system.address(as_u8(read))
        io.waiting_size += 1
    elif hint:
        system.will_read(p.descriptor, read.size, read.offset)


@routine
def submit(io: Reader) -> None:
    """Start the reads that were asked for. Any that the system refuses are read when they are taken."""
    if io.waiting_size:
        first = system.address(as_u8(io.reads))
        for i in range(system.io_submit(io.context, io.waiting_size, system.address(as_u8(io.waiting)))):
            (io.reads + (io.waiting[i] - first) // (system.address(as_u8(io.reads + 1)) - first)).stage = SUBMITTED
        io.waiting_size = 0


@routine
def take(p: Pages, io: Reader, ticket: int) -> U8:
    """Wait for the bytes of a ticket. Null if they are damaged. Every ticket must be taken."""
    read, buffer = io.reads + ticket % DEPTH, io.buffers + ticket % DEPTH * SLOT
    while read.stage == SUBMITTED:
        for i in range(system.io_getevents(io.context, 1, DEPTH, system.address(as_u8(io.events)), 0)):
            done = io.reads + io.events[4 * i]
            done.stage = ARRIVED if io.events[4 * i + 2] == done.size else HINTED
    if read.stage == CACHED:
        return buffer + read.skip
    whole = read.stage == ARRIVED or system.read_at(p.descriptor, buffer, read.size, read.offset) == read.size
    for i in range(read.size // PAGE):
        page = read.page + i
        if not whole or checksum(buffer + i * PAGE) != p.sums[page]:
            p.fault[0] = page + 1
            return v.null()
        if p.slots:
            copy(buffer + i * PAGE, PAGE, p.cache + page % p.slots * PAGE)
            p.tags[page % p.slots] = page + 1
    return buffer + read.skip


@inline
def _run_end(rows: I64, count: int, first: int, stride: int) -> int:
    """Where the rows that are worth reading together with the `first` end."""
    last = first + 1
    while last < count and 0 <= (rows[last] - rows[last - 1]) * stride <= stride + PAGE:
        if (rows[last] - rows[first] + 1) * stride > SLOT - PAGE:
            break
        last += 1
    return last


@kernel
def gather_rows(p: Pages, io: Reader, rows: I64, count: int, stride: int, width: int, out: U8) -> bool:
    """Copy the first `width` bytes of each row. False if any are damaged."""
    sound, asked, taken, asking, taking = True, 0, 0, 0, 0
    while taking < count:
        while asking < count and asked - taken < DEPTH:
            end = _run_end(rows, count, asking, stride)
            size = (rows[end - 1] - rows[asking]) * stride + width
            ask(p, io, asked, rows[asking] * stride, size, size < SLOT // 2)
            asked, asking = asked + 1, end
        submit(io)
        run, end = take(p, io, taken), _run_end(rows, count, taking, stride)
        sound &= bool(run)
        for i in range(taking, end if run else 0):
            source, target = run + (rows[i] - rows[taking]) * stride, out + i * width
            copy(source, width & ~63, target)
            for j in range(width & ~63, width):
                target[j] = source[j]
        taken, taking = taken + 1, end
    return sound
