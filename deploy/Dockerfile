# From the repository's root: docker build -f deploy/Dockerfile -t dtrees:0.1.0 .
ARG BASE=python:3.12-slim
FROM ${BASE}

COPY pyproject.toml README.md deploy/constraints.txt /source/
COPY dtrees /source/dtrees
COPY deploy/entrypoint.sh deploy/warm_up.py /opt/dtrees/

# Numba's cache names each source file's time, of which an image keeps only whole seconds.
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[plot,s3]" "bokeh>=3.1" \
    && rm -r /source \
    && find "$(python -c 'import dtrees; print(dtrees.__path__[0])')" -name '*.py' \
        -exec touch -d 2026-01-01 {} + \
    && NUMBA_CACHE_DIR=/opt/dtrees/kernels sh /opt/dtrees/entrypoint.sh python /opt/dtrees/warm_up.py \
    && chmod -R a+rX /opt/dtrees

# Nothing is written outside /tmp, so the root file system can be read-only.
ENV HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["sh", "/opt/dtrees/entrypoint.sh"]
CMD ["dtrees", "--help"]
