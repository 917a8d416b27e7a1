#!/bin/sh
# Says what the build and the tests lack, and installs it: Debian packages with apt-get, and CUDA and
# cuDNN as NVIDIA's wheels under .vendor/. It installs nothing with --missing, which names what the
# build lacks, or with --missing-packages and --missing-wheels, which each name a part of that.
# --onnx adds what the Python package's tests need, and --lint that, the linters, and the
# large programs without which some tests are skipped. --fuzz adds clang and libFuzzer.
# --wheel only fetches the tools that pack one. --newest only fetches the newest cuDNN, cuBLAS and
# NVRTC, for CUDA 13 and 12, into Python environments of their own.
set -eu
cd "$(dirname "$0")/.."

CUDA_WHEELS='nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88
nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-cuda-nvrtc==13.0.88 nvidia-cublas==13.1.0.3'
CUDNN_WHEELS='nvidia-cudnn-cu13==9.19.0.56'
LINT_WHEELS='mypy==2.5.0 ruff==0.17.8'
ONNX_WHEELS='onnx==1.24.0 selenium==4.35.0'
PACKING_WHEELS='auditwheel==6.8.2 build==1.6.1 hatchling==1.33.0 patchelf==0.19.3.0 wheel==0.48.0'
NEWEST_CU13_WHEELS='nvidia-cudnn-cu13 nvidia-cublas nvidia-cuda-nvrtc'
NEWEST_CU12_WHEELS='nvidia-cudnn-cu12 nvidia-cublas-cu12 nvidia-cuda-nvrtc-cu12'

# Each line is a package, then the program or header that shows it to be there.
BUILD_NEEDS='make make
gcc gcc
g++ g++
libc6-dev stdio.h
protobuf-c-compiler protoc-c
libprotobuf-c-dev protobuf-c/protobuf-c.h
libuv1-dev uv.h
libsqlite3-dev sqlite3.h
libjansson-dev jansson.h
libxxhash-dev xxhash.h
uthash-dev uthash.h
libcsv-dev csv.h
zlib1g-dev zlib.h
libhiredis-dev hiredis/hiredis.h
libinih-dev ini.h
libsystemd-dev systemd/sd-daemon.h
scdoc scdoc
libsmartcols-dev libsmartcols/libsmartcols.h'
TEST_NEEDS='libcriterion-dev criterion/criterion.h
bsdutils script
redis-server redis-server
sqlite3 sqlite3
git git
pkg-config pkg-config
dpkg-dev dpkg-shlibdeps
protobuf-compiler protoc'
LINT_NEEDS='clang-format clang-format
clang-tidy clang-tidy
shellcheck shellcheck
systemd systemd-analyze
prometheus promtool
chromium chromium
chromium-driver chromedriver'
FUZZ_NEEDS='clang clang
libclang-rt-dev libclang_rt.fuzzer'

has() {
    case $1 in
    *.h) echo "#include <$1>" | "${CC:-cc}" -M -x c - >/dev/null 2>&1 ;;
    libclang_rt.*) [ -f "$(clang -print-file-name="$1-$(uname -m).a" 2>/dev/null)" ] ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

missing_packages() {
    echo "$1" | while read -r package sign; do has "$sign" || printf '%s ' "$package"; done
}

found() {
    for part in "$@"; do scripts/find-vendor.sh "$part" >/dev/null || return 1; done
}

install_packages() {
    [ $# -gt 0 ] || return 0
    echo "Missing system packages: $*"
    if ! has apt-get; then
        echo "There is no apt-get here. Install your system's equivalents, then run this again." >&2
        exit 1
    fi
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    echo "Installing them with ${as_root:+sudo }apt-get"
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# shellcheck disable=SC2086 # $2 is a list of wheels
fetch_wheels() {
    echo "Missing: $1. Fetching NVIDIA's wheels into .vendor/"
    python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip ca-certificates
    # The wheels share one top folder, which pip would replace rather than add to.
    rm -rf .vendor/incoming
    python3 -m pip install --quiet --no-deps --no-compile --target .vendor/incoming $2
    cp -alf .vendor/incoming/. .vendor/
    rm -rf .vendor/incoming
}

# shellcheck disable=SC2086 # $2 is a list of wheels
update_environment() {
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv ca-certificates
    python3 -m venv ".vendor/$1"
    ".vendor/$1/bin/python" -m pip install --quiet --upgrade $2
}

make_environment() {
    [ "$(cat ".vendor/$1/wheels" 2>/dev/null)" != "$2" ] || return 0
    echo "Missing: $2. Fetching into .vendor/$1/"
    update_environment "$1" "$2"
    echo "$2" >".vendor/$1/wheels"
}

case ${1:-} in
--missing)
    missing_packages "$BUILD_NEEDS"
    found nvcc cudart || printf 'CUDA '
    found cudnn-include cudnn-lib || printf 'cuDNN '
    exit 0
    ;;
--missing-packages)
    missing_packages "$BUILD_NEEDS"
    exit 0
    ;;
--missing-wheels)
    found nvcc cudart || echo "$CUDA_WHEELS"
    found cudnn-include cudnn-lib || echo "$CUDNN_WHEELS"
    exit 0
    ;;
--wheel)
    make_environment packing "$PACKING_WHEELS"
    exit 0
    ;;
--newest)
    echo "Fetching the newest cuDNN, cuBLAS and NVRTC into .vendor/newest/"
    update_environment newest/cu13 "$NEWEST_CU13_WHEELS"
    update_environment newest/cu12 "$NEWEST_CU12_WHEELS"
    exit 0
    ;;
esac

needs="$BUILD_NEEDS
$TEST_NEEDS"
[ "${1:-}" != --lint ] || needs="$needs
$LINT_NEEDS"
[ "${1:-}" != --fuzz ] || needs="$needs
$FUZZ_NEEDS"
# shellcheck disable=SC2046 # one word for each package
install_packages $(missing_packages "$needs")
found nvcc cudart || fetch_wheels 'a CUDA 12 or 13 toolkit' "$CUDA_WHEELS"
found cudnn-include cudnn-lib || fetch_wheels 'cuDNN 9' "$CUDNN_WHEELS"
case ${1:-} in --onnx | --lint) make_environment onnx "$ONNX_WHEELS" ;; esac
[ "${1:-}" != --lint ] || make_environment linters "$LINT_WHEELS"
