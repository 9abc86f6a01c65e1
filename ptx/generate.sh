#!/bin/sh
# generate.sh CUDA_FOLDER: prints math.ptx. It installs nvcc 12.0 there if need
# be, since a newer one no longer writes PTX that sm_60 and driver R470 accept.
set -eu
[ -f "$1/targets/x86_64-linux/include/cuda_runtime.h" ] ||
  micromamba create -q -y -p "$1" -c conda-forge \
    cuda-nvcc-impl=12.0.76 cuda-version=12.0 >&2
"$1/bin/nvcc" -ptx -rdc=true -arch=compute_60 ptx/math.cu -o "$1/math.ptx"

cat <<'NOTE'
// Generated from math.cu by "make ptx", with nvcc 12.0.76; do not edit.
// The functions are those of libdevice, part of NVIDIA's CUDA Toolkit. They are
// NVIDIA's, and come under the toolkit's licence rather than cudagrid's.
NOTE

# The version is lowered for R470, and ptxas checks the code against that. The
# JIT keeps a spare copy of a function that is visible.
sed -E -e 's/^\.version 8\.0$/.version 7.0/' -e 's/^\.visible //' \
  -e 's,[[:space:]]*//.*,,' -e 's/ +\t/ /' -e '/^[[:space:]]*$/d' "$1/math.ptx"
