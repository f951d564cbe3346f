#!/bin/sh
# Runs a command with the kernels that were compiled into the image.
set -eu

# They are for a baseline processor, since the nodes need not be like the machine that built them.
# NUMBA_CPU_NAME=host compiles for the node instead, on first use. The model is the same either way.
if [ "${NUMBA_CPU_NAME:-}" = host ]; then
    unset NUMBA_CPU_NAME
else
    [ "$(uname -m)" = x86_64 ] && baseline=x86-64-v3 || baseline=generic
    export NUMBA_CPU_NAME="${NUMBA_CPU_NAME:-$baseline}" NUMBA_CPU_FEATURES="${NUMBA_CPU_FEATURES:-}"
fi

# Numba reads only a cache that it could also write to.
if [ -z "${NUMBA_CACHE_DIR:-}" ]; then
    export NUMBA_CACHE_DIR=/tmp/kernels
    [ -d "$NUMBA_CACHE_DIR" ] || cp -R /opt/dtrees/kernels "$NUMBA_CACHE_DIR"
fi

exec "$@"
