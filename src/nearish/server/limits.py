"""How much one request may ask for, and the error that refuses a request."""

from dataclasses import dataclass

from nearish.errors import NearishError


class Refusal(NearishError):
    """An answer other than 200, with a sentence that names the cause."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


@dataclass(frozen=True)
class Limits:
    """Each is checked before the memory that it guards is allocated."""

    body_bytes: int = 32_000_000
    head_bytes: int = 65_535  # the URL and the headers
    body_seconds: float = 60
    batch: int = 10_000  # queries, or items to get or upsert
    k: int = 10_000
    hits: int = 1_000_000  # queries × k
    hits_with_attributes: int = 100_000
    json_values: int = 1_000_000  # other than the vectors' numbers
    attribute_depth: int = 8
    queue: int = 128  # requests that a lane holds, running or waiting

    @property
    def answer_bytes(self) -> int:
        """For an answer's ids and attributes. More than a body, so that whatever was written can be read."""
        return 4 * self.body_bytes


def within(amount: int, most: int, what: str, advice: str = "split the request", status: int = 422) -> None:
    if amount > most:
        raise Refusal(status, f"{what} is {amount:,}, and the limit is {most:,}; {advice}")
