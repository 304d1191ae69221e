"""The errors that nearish raises. Each message names the cause, the row or id, and what to do."""


class NearishError(Exception):
    """The base of every error that nearish raises."""


class InputError(NearishError, ValueError):
    """An argument, or a row of one, that cannot be used."""


class UnknownIdError(NearishError, KeyError):
    """An id that the index does not hold."""

    @classmethod
    def of(cls, missing: object) -> "UnknownIdError":
        return cls(f"the index has no item with the id {missing!r:.80}; check the id, or add the item")

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the sentence in quotes


class FileError(NearishError, OSError):
    """A file that cannot be read or written."""


class DamagedFileError(FileError):
    """An index file whose contents are not what was written."""


class LockedError(FileError):
    """An index file that another writer has open."""


class ReadOnlyError(NearishError, ValueError):
    """A write to an index that was not opened for writing."""


class ClosedError(NearishError, ValueError):
    """A call on an index that has been closed."""
