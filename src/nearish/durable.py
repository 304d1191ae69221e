"""An index that lives in a file: loading it, following its writer, and being that writer."""

import contextlib
import os
import shutil
import tempfile
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from nearish.changes import Change, Plan
from nearish.engine import Settings, bulk, sizes
from nearish.errors import DamagedFileError, FileError, NearishError
from nearish.jobs import Job
from nearish.state import State
from nearish.storage import disk, file, log
from nearish.storage.lock import WriterLock
from nearish.storage.log import Position
from nearish.storage.workspace import Workspace

# Folding rewrites the whole file, so it waits until the log is large, or slow to replay, for a file of that size.
LOG_BYTES = 4 << 20
LOG_SHARE = 0.5
REPLAY_SECONDS = 1.0  # of the thread's own time, so that a busy machine does not make itself busier
REPLAY_SECONDS_PER_BYTE = 1e-8


class Home:
    """The file of an index, and how much of it and its log the index has seen. One thread uses it at a time."""

    def __init__(self, path: disk.PathLike, write: bool) -> None:
        self.path: Path = disk.resolve(path)
        self._lock = WriterLock(self.path) if write else None
        self._position: Position | None = None  # None when nothing is known, so that everything is read
        self._before: Position | None = None  # the log's end without the write under way, and with it
        self._after: Position | None = None
        self._began = 0.0
        self._replay_seconds = 0.0
        self._postponed = 1  # doubles with each fold that fails, so that a full disk is not tried at every write
        self._writes = self._next_rebuild = 0  # and so does the wait after a rebuild that fails

    @property
    def writable(self) -> bool:
        return self._lock is not None and self._lock.held

    def release(self) -> None:
        if self._lock:
            self._lock.release()

    @contextlib.contextmanager
    def released_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.release()
            raise

    def forget(self) -> None:
        self._position = None

    def _read_file(self, job: Job) -> tuple[State, Position]:
        try:
            meta, arrays, identity = file.read(self.path, State.mapped, job)
            return State.unpack(meta, arrays), Position(identity)
        except DamagedFileError as error:
            if str(self.path) in str(error):
                raise
            raise DamagedFileError(f"{self.path}: {error}") from error

    def load(self, job: Job, state: State | None = None) -> State:
        """The newest state on disk: `state` itself if nothing was written since it was loaded.

        The log is read before the file. If the writer folds in between, the newer file holds all that the log did.
        The other way round, an old file could meet an emptied log.
        """
        seen = self._position
        end, records = log.read(self.path, seen)
        if state is None or seen is None:
            state, seen = self._read_file(job)
        elif seen.identity != file.identity(self.path) or (seen.token and not (end and end.token == seen.token)):
            self.forget()  # the file is a new one, even if its contents are equal to the old one's
            return self.load(job)
        if end is None or end.identity != seen.identity:  # a log that was folded already
            end, records = seen, []
        self.forget()  # if the replay is interrupted, the engine cannot go on from the old state
        began = time.thread_time()
        for done, record in enumerate(records, 1):
            plan = Change.unpack(record).plan(state)
            state = plan.state(*plan.run(Job(job.threads)))
            job.report("Replaying the log", done, len(records))
        self._replay_seconds = time.thread_time() - began
        self._position = end
        return state

    def trusted(self, state: State, job: Job) -> State:
        """`state`, or after a write that was cut short, the index as the disk has it.

        The engine undoes its work when interrupted, but a second Ctrl-C can stop that too. Such a state must never be
        folded over the only good copy.
        """
        return self.load(job) if self.writable and self._position is None else state

    def _require_own_file(self) -> None:
        if self._position is None or self._position.identity != file.identity(self.path):
            raise FileError(f"{self.path} was replaced while it was open for writing; save() this index, or reopen it")

    def append(self, change: Change) -> None:
        """Put the change on disk. It counts only after `commit`."""
        self._require_own_file()
        assert self._position
        if not self._position.token:
            self._position = log.create(self.path, self._position.identity)
        self._before = self._position
        self._after = log.append(self.path, self._position, *change.pack())
        self.forget()  # until the commit
        self._began = time.thread_time()

    def roll_back(self) -> None:
        if self._before:
            log.roll_back(self.path, self._before)
        self._before = None

    def commit(self) -> None:
        assert self._after
        self._before = None  # from here on the record may count, so it stays
        self._replay_seconds += time.thread_time() - self._began
        try:
            log.commit(self.path, self._after)
        except FileError as error:
            self.release()
            raise FileError(f"{error}. The disk may or may not have the write; open the file again to see") from error
        self._position = self._after

    def store(self, state: State, job: Job) -> bool:
        """Make the file hold `state` and drop the log. Returns whether some of it is better mapped from there."""
        meta, arrays = state.pack()
        before = self._position
        try:
            identity = file.write(self.path, meta, arrays, job)
            log.delete(self.path)
            self._position = Position(identity)
        except BaseException:
            if before:  # the file may have been replaced all the same, and later records must extend the right one
                with contextlib.suppress(NearishError):
                    identity = file.identity(self.path)
                    if identity != before.identity or not log.path_of(self.path).exists():
                        self._position = Position(identity)
            raise
        self._replay_seconds, self._postponed = 0.0, 1
        return bool(State.mapped(meta))

    def _read_back(self, job: Job) -> State:
        self.forget()  # if this fails, the state in memory is not that of the file
        state, self._position = self._read_file(job)
        return state

    def fold(self, state: State, job: Job) -> State:
        """`store`, and the state to go on with."""
        return self._read_back(job) if self.store(state, job) else state

    def rebuild(self, settings: Settings, share: float, make: Callable[[Workspace], State], job: Job) -> State:
        """Make the file hold what `make` builds within a share of the cap, and go on from there."""
        budget = share * sizes.budget(settings.memory or sizes.machine_memory())
        with Workspace(self.path, budget).opened() as workspace:
            try:
                self.store(make(workspace), job)  # and lets go of it, or memory would hold it twice
            except BaseException:
                self.forget()  # the file may have been replaced all the same
                raise
        try:
            return self._read_back(job)
        except MemoryError as error:  # which alone would say that nothing has changed
            raise FileError(f"{self.path} is written, but memory ran out in reading it; open it again") from error

    def absorb(self, plan: Plan, job: Job) -> State:
        """Apply a change by building the index again, in a stream. It takes no log: the new file is its commit."""

        def make(workspace: Workspace) -> State:
            return plan.state(*bulk.rebuilt(plan.snapshot, plan.change.vectors, plan.removed, workspace, job))

        self._require_own_file()
        return self.rebuild(plan.snapshot.settings, sizes.REBUILD_SHARE, make, job)

    def fold_if_due(self, state: State, job: Job) -> State:
        """A failure here is not the write's: that is safe in the log, and `close` reports what is still wrong."""
        assert self._position
        snapshot, position = state.snapshot, self._position
        self._writes += 1
        if snapshot.store.paged and snapshot.stale and self._writes >= self._next_rebuild:
            try:
                return self.absorb(Plan(Change("remove"), snapshot, state.catalog, None), job)
            except (OSError, MemoryError) as error:
                self._next_rebuild = 2 * self._writes + 16
                cause = str(error) or "out of memory"
                warnings.warn(
                    f"the write is saved, but searches slow down until the index is rebuilt: {cause}", stacklevel=5
                )
                return state
        try:
            size = self.path.stat().st_size
            large = position.end / (LOG_BYTES + size * LOG_SHARE)
            slow = self._replay_seconds / (REPLAY_SECONDS + size * REPLAY_SECONDS_PER_BYTE)
            return self.fold(state, job) if max(large, slow, snapshot.burden()) > self._postponed else state
        except (OSError, MemoryError):
            self._postponed *= 2
            return state

    def close(self, state: State, job: Job) -> None:
        """Leave one file, and let the next writer in."""
        try:
            state = self.trusted(state, job)
            if self.writable and self._position:
                replaced = self.path.exists() and file.identity(self.path) != self._position.identity
                if self._position.end > log.HEAD_SIZE and not replaced:
                    self.store(state, job)
                else:
                    log.delete(self.path)
        except FileError as error:
            kept = f"No write is lost, so long as {log.path_of(self.path).name} stays beside the file"
            raise FileError(f"{error}. {kept}") from error
        finally:
            self.release()


class TemporaryHome(Home):
    """For an index that was given a cap on memory but no path. Its folder goes when it does."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="nearish-")
        super().__init__(Path(folder, "index"), write=True)
        self._delete = weakref.finalize(self, _delete_own, folder, os.getpid())

    def close(self, state: State, job: Job) -> None:
        self.release()
        self._delete()


def _delete_own(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)
