#!/usr/bin/env bash
# `make gpu`. Takes the folder for the results, and optionally a recording. Runs every part, and fails if any did.
set -u
results=$1
status=0

# A checkout that is not installed has train/ under another name than its package's.
site=$PWD/build/gpu
rm -rf "$site" && mkdir -p "$site" && ln -s "$PWD/train" "$site/defeat_train" || exit
export PYTHONPATH=$PWD:$site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

$PYTHON -m defeat_ros.tools.benchmark.networks "$results/networks.json" --device "$DEVICE" || status=1

if ! $PYTHON -c "import pydantic" 2> /dev/null; then
    if [ ! -d wheels ]; then
        echo "The whole pipeline and training were not run: they need pydantic. See 'make wheels' in docs/install.md."
        exit $status
    fi
    $PYTHON -m pip install --quiet --no-index --find-links wheels --target "$site" pydantic || exit
fi
$PYTHON -m pytest test/test_networks.py -k "${DEVICE%:*}" || status=1
$PYTHON -m defeat_ros bench "${@:2}" --set "device=$DEVICE" --size 640x480 --out "$results/pipeline" --overwrite || status=1
exit $status
