FROM ann-benchmarks

# The base image has Python 3.10, and nearish needs 3.11.
COPY ann_benchmarks/algorithms/nearish/nearish-*.whl /tmp/
RUN pip install uv && uv venv --python 3.11 /opt/nearish
ENV PATH=/opt/nearish/bin:$PATH VIRTUAL_ENV=/opt/nearish
RUN uv pip install --compile-bytecode -r requirements.txt /tmp/nearish-*.whl
RUN nearish warmup
