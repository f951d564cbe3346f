# From the repository's root: docker build -f deploy/Dockerfile -t dtrees:0.3.0 .
ARG BASE=python:3.12-slim
FROM ${BASE}

COPY pyproject.toml hatch_build.py README.md deploy/constraints.txt /source/
COPY dtrees /source/dtrees
COPY deploy/entrypoint.sh /opt/dtrees/

RUN DTREES_BUILD_KERNELS=0 pip install --no-cache-dir --constraint /source/constraints.txt \
        "/source[plot,s3]" "bokeh>=3.1" \
    && rm -r /source \
    && NUMBA_CACHE_DIR=/opt/dtrees/kernels sh /opt/dtrees/entrypoint.sh dtrees compile \
    && chmod -R a+rX /opt/dtrees

COPY deploy/operator_api.py /opt/dtrees/

# Nothing is written outside /tmp, so the root file system can be read-only.
ENV HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["sh", "/opt/dtrees/entrypoint.sh"]
CMD ["dtrees", "--help"]
