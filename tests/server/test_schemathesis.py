"""Requests made from the OpenAPI document get no 5xx, and answers that the document describes."""

import os

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)
from server.shop import ATTRIBUTES, DIM, QUERIES, VECTOR

from nearish.server.routes import ROUTES

EXAMPLES = int(os.environ.get("NEARISH_FUZZ_EXAMPLES", 12))  # for each operation
PATIENCE = 300  # seconds; the default of ten is too few on a busy machine
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]

# The document does not give the dimension or the attributes, so few of its own requests would reach the index.
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
names = st.sampled_from([*ATTRIBUTES, "new", "other"])
operators = st.sampled_from(["$eq", "$ne", "$lt", "$gte", "$in", "$nin", "$contains", "$not"])
wheres = st.fixed_dictionaries({}, optional={"where": st.dictionaries(names, st.dictionaries(operators, values))})
vectors = st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=DIM, max_size=DIM)
FITTING = {
    "/search": st.fixed_dictionaries({"vector": vectors, "vectors": st.none()}),
    "/similar": st.fixed_dictionaries({"id": st.integers(3, 299), "ids": st.none()}),
    "/remove": st.fixed_dictionaries({"ids": st.just([299])}),
    "/upsert": st.fixed_dictionaries(
        {
            "ids": st.tuples(st.integers(3, 400)).map(list),
            "vectors": st.just([VECTOR]),
            "attributes": st.tuples(st.dictionaries(names, values, max_size=2)).map(list),
        }
    ),
    "/get": st.fixed_dictionaries({"ids": st.lists(st.integers(3, 299), max_size=3)}),
}


@pytest.fixture(scope="module")
def schema(start, copy_of_shop):
    with start(copy_of_shop(), "--write") as client:
        yield schemathesis.openapi.from_url(f"{client.server.url}/openapi.json", timeout=PATIENCE)


@pytest.mark.parametrize("path", [*(route.path for route in ROUTES), "/info", "/health", "/metrics"])
def test_no_request_breaks_the_server(schema, path):
    (operation,) = schema[path].values()

    @settings(max_examples=EXAMPLES)
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]), st.data())
    def check(case, data):
        case.call_and_validate(checks=CHECKS, timeout=PATIENCE)
        if path in FITTING and isinstance(case.body, dict):
            case.body |= data.draw(FITTING[path])
            case.body |= data.draw(wheres) if path in ("/search", "/similar", "/remove") else {}
            case.call_and_validate(checks=CHECKS, timeout=PATIENCE)
        elif path in ("/search/raw", "/upsert/raw"):
            case.body = QUERIES[0].tobytes()
            case.call_and_validate(checks=CHECKS, timeout=PATIENCE)

    check()
