#!/bin/sh
# Set galenb up, then run its notebooks or its tests. See --help.
set -eu
root=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)

fail() {
    printf 'run_all.sh: %s\n' "$1" >&2
    exit 1
}

case ${1:-} in
-h | --help)
    cat <<'EOF'
./run_all.sh                  run every notebook and build the book, results/index.html
    --study FILE              on your own cohort
    --full                    with every experiment at the paper's size
    --only NN ...             just these notebooks
    -p NAME VALUE             set a notebook parameter
./run_all.sh --lab            open JupyterLab on the first notebook; further options go to Jupyter
./run_all.sh --test           ruff, mypy, pytest and nbval, with empty caches
./run_all.sh --quick          ruff, and the tests that are not marked slow
./run_all.sh --refresh        rewrite the outputs stored in the notebooks
./run_all.sh --benchmark      time galenb beside its peers
./run_all.sh --panel          test the Forecaster and the Stager on every open cohort

Each sets itself up first. Set PYTHON to choose the interpreter, and GALENB_OUT to write somewhere else.
EOF
    exit
    ;;
--test | --quick | --benchmark) extra='test' wider='test' ;;
--panel) extra=panel wider=panel ;;
*) extra=notebooks wider='test' ;; # an install for the tests serves the notebooks too
esac

platform="$(uname -s) $(uname -m)"
case $platform in
'Linux x86_64' | 'Linux aarch64' | 'Darwin arm64') ;;
*) fail "$platform is not supported: numba and JAX need 64-bit Linux (on Windows, WSL) or a Mac with Apple silicon." ;;
esac

supported() {
    "$1" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))' 2>/dev/null
}

if [ -n "${CONDA_PREFIX:-}" ] && [ -x "$CONDA_PREFIX/bin/galenb" ]; then
    home=$CONDA_PREFIX # the environment that environment.yml makes
else
    home=$root/.venv
    if [ ! -x "$home/bin/pip" ] || ! supported "$home/bin/python"; then
        python=${PYTHON:-python3}
        for other in python3.14 python3.13 python3.12 python3.11; do
            if [ -z "${PYTHON:-}" ] && ! supported "$python" && supported "$other"; then python=$other; fi
        done
        supported "$python" || fail "galenb needs Python 3.11 to 3.14, and '$python' is: $("$python" -V 2>&1)"
        "$python" -m venv --clear "$home" || fail "'$python' could not make a virtual environment."
    fi
fi
python=$home/bin/python

wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
if ! grep -qsxF "$wanted" "$home/galenb-$extra" "$home/galenb-$wider"; then
    echo "Installing into $home. The first time takes a few minutes."
    (cd "$root" && "$python" -m pip install -c constraints.txt -e ".[$extra]") >"$home/galenb-install.log" 2>&1 ||
        fail "the install failed: $(tail -n 15 "$home/galenb-install.log")"
    printf '%s\n' "$wanted" >"$home/galenb-$extra"
fi

case ${1:-} in
--test | --quick)
    if [ -n "${GALENB_DATA:-}" ]; then GALENB_DATA=$(CDPATH='' cd -- "$GALENB_DATA" && pwd); fi
    cd "$root"
    mode=$1
    shift
    "$python" -m ruff check .
    "$python" -m ruff format --check .
    GALENB_OUT=$(mktemp -d)
    trap 'rm -rf "$GALENB_OUT"' EXIT
    export GALENB_OUT GALENB_JOBS="${GALENB_JOBS:-1}" OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}"
    if [ "$mode" = --quick ]; then
        "$python" -m pytest -q -n auto --maxprocesses 4 -m 'not slow' "$@"
    else
        "$python" -m mypy
        NUMBA_CACHE_DIR=$GALENB_OUT/numba "$python" -m pytest -q -n auto --maxprocesses 4 --dist loadscope \
            --no-loadscope-reorder --nbval --nbval-current-env notebooks tests galenb "$@"
    fi
    ;;
--benchmark)
    cd "$root"
    shift
    exec "$python" -m benchmarks "$@"
    ;;
--panel)
    shift
    PYTHONPATH=$root exec "$python" -P -m benchmarks.panel "$@"
    ;;
*)
    export GALENB_OUT="${GALENB_OUT:-$root}"
    exec "$python" -P -m galenb "$@"
    ;;
esac
