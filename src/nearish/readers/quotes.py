"""Which quotes of a delimited file enclose a field, and which are text that an export wrote as it was.

bcp, sqlcmd and COPY quote nothing, so a field such as `"Open` or `"Other" story` is just that. Such a stray field is
rewritten with proper quotes, after which any parser reads it right.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from nearish.errors import InputError
from nearish.readers.lines import Block, last_line_end

QUOTED = r'"(?:[^"]++|"")*+"'
LIST = r"[\[{][-+.\deE, ]*+[\]}]"
NULLS = ("", "NULL", r"\N")  # as databases write them

_QUOTED, _LIST = re.compile(QUOTED.encode()), re.compile(LIST.encode())
_IS_NUMBER = re.compile(rb"[-+]?[.,]?\d[\d.,]*+(?:[eE][-+]?\d+)?").fullmatch
_NULLS = set(map(str.encode, NULLS))


@dataclass(frozen=True)
class Quotes:
    delimiter: str
    padded: bool
    used: bool | None  # whether the file's writer quotes fields, where its first rows show that

    @cached_property
    def _field_end(self) -> re.Pattern[bytes]:
        return re.compile(rf"[{re.escape(self.delimiter)}\r\n\x1a]|\Z".encode())

    @cached_property
    def _after_closing(self) -> re.Pattern[bytes]:
        return re.compile(b" *(?:%s)" % self._field_end.pattern)

    @cached_property
    def _sound(self) -> re.Pattern[bytes]:
        """Text that needs no closer look. A quote inside a field is just text."""
        before = re.escape(self.delimiter) + r"\r\n" + " " * self.padded
        field = {True: QUOTED, None: r'"(?:[^"\n]++|"")*+"', False: "(?!)"}[self.used]
        closed = rf"(?<![^{before}]){field}(?={self._after_closing.pattern.decode()})"
        return re.compile(rf'(?:[^"]*+(?:{closed}|(?<=[^{before}])"))*+[^"]*+'.encode())

    def cut(self, block: Block, last: bool) -> tuple[bytes, int]:
        """The whole rows at the start of a block, mended, and where they end. A quoted field can hold line ends."""
        end = known = len(block.data) if last else last_line_end(block.data)
        while True:
            rows, stop = self.mended(block.data, end, known, last)
            if stop == end:
                return rows, end
            if last:
                place = block.place(block.data.count(b"\n", 0, stop))
                raise InputError(f"{place}: a quote is never closed; is the file cut short?")
            end = block.data.rfind(b"\n", 0, stop) + 1

    def mended(self, data: bytes, end: int, known: int, last: bool) -> tuple[bytes, int]:
        """The text up to `end`, or up to a quote that is still open there, and that place. It may look to `known`."""
        parts, copied = [], 0
        at = 0 if b'"' in data else end
        while (sound := self._sound.match(data, at, end)) and (quote := sound.end()) < end:
            if (
                self.padded
                and (gap := data[max(0, at - 1) : quote].rstrip(b" "))
                and not self._field_end.match(gap[-1:])
            ):
                at = quote + 1
                continue
            field = _QUOTED.match(data, quote, known)
            if self._is_stray(data, quote, field.end() if field else None, known, last):
                at = next(self._field_end.finditer(data, quote, end)).start()
                parts += [data[copied:quote], b'"%s"' % data[quote:at].replace(b'"', b'""')]
                copied = at
            elif field and field.end() <= end:
                at = field.end()
            else:
                end = quote
                break
        return b"".join([*parts, data[copied:end]]), end

    def _is_stray(self, data: bytes, quote: int, closed: int | None, known: int, last: bool) -> bool:
        if self.used is False or (closed and not self._after_closing.match(data, closed, known)):
            return True
        if self.used:
            return False
        # `"Open` and, rows later, `12"` pass for one field. What gives them away is that its lines are whole rows.
        stop = data.find(b"\n", quote, closed or known)
        if closed and stop < 0:
            return False
        start = data.rfind(b"\n", 0, quote) + 1
        if stop < 0:  # the file ends in this line, perhaps in the middle of a quoted field
            return last and self.delimiter.encode() in data[quote:] and self._are_rows(data[start:], data[start:])
        line, following = data[start:stop], data.find(b"\n", stop + 1, known)
        if last and not closed:
            return self._are_rows(line, line)
        return self._are_rows(line, data[stop + 1 : known if following < 0 else following])

    def fields(self, line: bytes) -> list[bytes]:
        """With no regard to quotes. A vector becomes `[]`."""
        return _LIST.sub(b"[]", line).split(self.delimiter.encode())

    def _are_rows(self, line: bytes, following: bytes) -> bool:
        """Whether a line holds a vector, and the following one has the same layout."""
        ours, theirs = self.fields(line), self.fields(following)
        if not 1 < len(ours) == len(theirs):
            return False
        pairs = [(one.strip(), other.strip()) for one, other in zip(ours, theirs, strict=True)]
        numbers = sum(bool(_IS_NUMBER(one) and _IS_NUMBER(other)) for one, other in pairs)
        if any(one == b"[]" and (other == one or (numbers and other in _NULLS)) for one, other in pairs):
            return True
        return 2 * numbers >= max(4, len(pairs))
