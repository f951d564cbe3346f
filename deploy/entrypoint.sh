#!/bin/sh
# Runs a command with the kernels that were compiled into the image.
set -eu

# Prints what x86-64-v3 needs and this processor lacks. Linux calls LZCNT abm.
lacking() {
    flags=" $(grep -m 1 '^flags' /proc/cpuinfo || true) "
    for flag in avx avx2 bmi1 bmi2 f16c fma abm movbe xsave; do
        case $flags in *" $flag "*) ;; *) printf ' %s' "$flag" ;; esac
    done
}

# They are for a baseline processor, since the nodes need not be like the machine that built them.
# NUMBA_CPU_NAME=host compiles for the node instead, on first use. The model is the same either way.
if [ -n "${NUMBA_CPU_NAME:-}" ]; then
    processor=$NUMBA_CPU_NAME
elif [ "$(uname -m)" != x86_64 ]; then
    processor=generic
elif [ -z "$(lacking)" ]; then
    processor=x86-64-v3
else
    echo "dtrees: this processor lacks$(lacking), so the first fit compiles the kernels for it." >&2
    processor=host
fi
if [ "$processor" = host ]; then
    unset NUMBA_CPU_NAME
else
    export NUMBA_CPU_NAME="$processor" NUMBA_CPU_FEATURES="${NUMBA_CPU_FEATURES:-}"
fi

# Numba reads only a cache that it could also write to.
if [ -z "${NUMBA_CACHE_DIR:-}" ]; then
    export NUMBA_CACHE_DIR=/tmp/kernels
    [ -d "$NUMBA_CACHE_DIR" ] || cp -R /opt/dtrees/kernels "$NUMBA_CACHE_DIR"
fi

exec "$@"
