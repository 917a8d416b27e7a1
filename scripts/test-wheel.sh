#!/bin/sh
# Installs BUILD/dist's wheel, and then the last commit by its git URL, each into a fresh environment
# that is never activated, and runs the main job there with a device profile.
set -eu
cd "$(dirname "$0")/.."
wheel=$(realpath "$1"/dist/pretune-*.whl)
url=git+file://$PWD@$(git rev-parse HEAD)
cuda=$(dirname "$(scripts/find-vendor.sh cuda-include)")
cudnn=$(dirname "$(scripts/find-vendor.sh cudnn-include)")
cudnn_lib=$(scripts/find-vendor.sh cudnn-lib)
cuda_lib=$(dirname "$(scripts/find-vendor.sh cudart)")
scratch=$(realpath "$(mktemp -d)")
cp "$1/tests/framework" "$scratch/"
cd "$scratch"
trap 'stop_daemon; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
export PRETUNE_SOCKET="$scratch/socket" XDG_RUNTIME_DIR="$scratch" XDG_STATE_HOME="$scratch"
export PIP_DISABLE_PIP_VERSION_CHECK=1
unset VIRTUAL_ENV CONDA_PREFIX PYTHONPATH MAKEFLAGS MAKELEVEL BUILD
conv='conv_forward x=8x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc'

# expect CODE TEXT COMMAND...: the command ends with that code, and prints that text.
expect() {
    wanted=$1 text=$2 code=0
    shift 2
    "$@" >output 2>&1 || code=$?
    [ "$code" = "$wanted" ] && grep -qF -- "$text" output && return
    printf '%s\nended with %s; expected %s and "%s":\n' "$*" "$code" "$wanted" "$text" | cat - output >&2
    exit 1
}

stop_daemon() {
    python3 -c '
import os, select, signal, socket, struct
with socket.socket(socket.AF_UNIX) as daemon:
    if daemon.connect_ex(os.environ["PRETUNE_SOCKET"]) == 0:
        pid = struct.unpack("3i", daemon.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        os.kill(pid, signal.SIGKILL)
        select.select([daemon], [], [], 10)'
}

# Links to this machine's libraries stand for NVIDIA's wheels, which are a gigabyte.
make_environment() {
    environment=$scratch/$1
    python3 -m venv "$environment"
    packages=$(echo "$environment"/lib/python3*/site-packages)
    mkdir -p "$packages/nvidia/cudnn/lib" "$packages/nvidia/cu13/lib"
    ln -s "$cudnn_lib"/libcudnn*.so.9* "$packages/nvidia/cudnn/lib/"
    ln -s "$cuda_lib"/libcublasLt.so.1? "$packages/nvidia/cu13/lib/"
    pretune=$environment/bin/pretune
    pip=$environment/bin/pip
}

run_framework() {
    profile=$environment/share/pretune/devices/h100.json
    PRETUNE_TEST_LIBS=$packages "$pretune" run --db "$environment/cache.db" --device-profile "$profile" \
        "$@" -- ./framework "$profile" calls=2 "$conv"
}

check_main_job() {
    expect 0 '0 hits, 1 miss' run_framework --wait 120
    stop_daemon
    expect 0 '1 hit, 0 misses, 1 kernel loaded, 0 compiled' run_framework --strict
    expect 0 "$packages/nvidia/cudnn/lib" "$pretune" warm problems/resnet50.txt
    expect 0 'conv_forward x=8x64x28x28' "$pretune" last
    expect 0 'True cudnn_engine_' "$environment/bin/python" -c '
import sys, pretune
print(pretune.stats().entries > 60, pretune.get(sys.argv[1]).best.algo)' "$conv"
    expect 3 'not in the cache' "$pretune" get transpose x=3x5 perm=1,0
    expect 7 'pretune: 0 hits' "$pretune" run -- sh -c 'exit 7'
    expect 143 'pretune: 0 hits' "$pretune" run -- sh -c 'kill $$'
    expect 0 "$(grep SigIgn /proc/self/status)" "$pretune" run -- grep SigIgn /proc/self/status
    expect 0 --device-profile "$environment/bin/pretuned" --help
    stop_daemon
    "$pretune" doctor --device-profile "$profile" >findings || true
    expect 0 "is $packages/nvidia/cudnn/lib/libcudnn.so.9" cat findings
    expect 0 "is $packages/nvidia/cu13/lib/libcublasLt.so" cat findings
}

# expect_none WHAT: nothing comes in.
expect_none() {
    ! grep . >output || { echo "$1:" | cat - output >&2 && exit 1; }
}

# manylinux counts on the system for glibc and zlib.
check_portable() {
    native=$packages/pretune/_native
    ldd "$native"/bin/* "$native"/lib/* "$pretune" | grep '=>' | grep -vF "=> $packages/" |
        grep -Ev '\blib(c|m|z)\.so' | expect_none 'Not in the wheel'
    set -- "$native"/bin/* "$native"/lib/* "$packages"/pretune.libs/* "$pretune"
    objdump -h "$@" | grep -F .debug_info | expect_none 'Not stripped'
    glibc=$(objdump -T "$@" | grep UND | grep -Eo 'GLIBC_2\.[0-9]+' | sort -V | tail -n 1 | cut -d . -f 2)
    expect 0 "manylinux_2_$glibc" echo "$wheel"
    expect 0 Copyright cat "$packages"/pretune-*.dist-info/licenses/third-party/libuv*
}

echo "From $wheel"
make_environment wheel
"$pip" install --quiet --no-index "$wheel"
check_portable
check_main_job
"$pip" uninstall --quiet --yes pretune
find "$environment" -path '*pretune*' -type f | expect_none 'Left after uninstalling'

echo "From $url"
make_environment git
expect 1 'sudo apt-get install libc6-dev' env CC=false "$pip" install "$url"
CUDA_HOME=$cuda CUDNN_HOME=${cudnn%/include} CUDA_ARCHITECTURES=90 "$pip" install --quiet --no-cache-dir "$url"
check_main_job
echo 'Both installations run the main job.'
