# The contender: uv with a cache mount, installing exactly the locked wheels, with bytecode.
ARG BASE
FROM $BASE
ARG UV_DEFAULT_INDEX
ENV PATH=/opt/venv/bin:$PATH
RUN python3 -m venv /opt/venv
RUN --mount=type=cache,target=/root/.cache/uv --mount=type=bind,target=/context \
    --mount=from=uv,source=uv,target=/usr/bin/uv \
    uv pip install --python /opt/venv --link-mode copy --compile-bytecode \
    --no-deps --require-hashes --requirement /context/requirements.txt
