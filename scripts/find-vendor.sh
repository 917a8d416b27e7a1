#!/bin/sh
# Prints the folder or file of one part of CUDA or cuDNN, or fails quietly.
# Usage: find-vendor.sh nvcc | cuda-include | cudart | cudnn-include | cudnn-lib
# It looks under CUDA_HOME and CUDNN_HOME, on the system, in the active Python environment, and last
# among the wheels that setup.sh fetches. PRETUNE_WHEELS_ONLY=1 looks at those alone.
set -eu
fetched=$(cd "$(dirname "$0")/.." && pwd)/.vendor

roots() {
    if [ -z "${PRETUNE_WHEELS_ONLY:-}" ]; then
        nvcc=$(command -v nvcc) && nvcc=${nvcc%/bin/nvcc}
        printf '%s\n' "${CUDA_HOME:-}" "${CUDNN_HOME:-}" "$nvcc" /usr/local/cuda /opt/cuda /usr/local /usr
        for prefix in "${VIRTUAL_ENV:-}" "${CONDA_PREFIX:-}"; do
            [ -z "$prefix" ] || printf '%s\n' "$prefix" "$prefix"/lib/python3*/site-packages/nvidia/*
        done
    fi
    printf '%s\n' "$fetched"/nvidia/*
}

# holding FILE FOLDER...: each ROOT/FOLDER that holds FILE.
holding() {
    file=$1
    shift
    roots | while read -r root; do
        for folder in "$@"; do
            if [ -n "$root" ] && [ -e "$root/$folder/$file" ]; then echo "$root/$folder"; fi
        done
    done
}

# The toolkit is the first with a compiler of CUDA 12 or later and the headers beside it.
toolkit() {
    roots | while read -r root; do
        if [ -e "$root/include/cublasLt.h" ] && [ -e "$root/include/cuda.h" ] &&
            "$root/bin/nvcc" --version 2>/dev/null | grep -Eq 'release (1[2-9]|[2-9][0-9])\.'; then
            echo "$root"
        fi
    done | head -n 1 | grep .
}

arch=$(uname -m)-linux-gnu
case $1 in
nvcc) root=$(toolkit) && echo "$root/bin/nvcc" ;;
cuda-include) root=$(toolkit) && echo "$root/include" ;;
cudart)
    root=$(toolkit)
    for file in "$root"/lib64/libcudart.so.1? "$root"/lib/libcudart.so.1? "$root/lib/$arch"/libcudart.so.1?; do
        if [ -e "$file" ]; then echo "$file" && exit 0; fi
    done
    exit 1
    ;;
cudnn-include)
    # Older headers lack device profiles.
    holding cudnn_graph.h include "include/$arch" | while read -r folder; do
        if grep -q EXECUTION_PLAN_DEVICEPROP "$folder/cudnn_graph.h"; then echo "$folder"; fi
    done | head -n 1 | grep .
    ;;
cudnn-lib) holding libcudnn.so.9 lib64 lib "lib/$arch" | head -n 1 | grep . ;;
*) echo "find-vendor.sh: unknown part $1" >&2 && exit 2 ;;
esac
