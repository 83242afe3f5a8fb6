# Sourced by the other scripts. Makes the virtual environments under .venvs/, once each.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
VENVS=${TENSORCONV_VENVS:-$PWD/.venvs}

# pyproject.toml's requirements, and those of one extra.
requirements() {
  "${PYTHON:-python3}" - "$1" <<'EOF'
import ast, re, sys
text = open("pyproject.toml").read()
for key in ("dependencies", sys.argv[1]):
    print(*ast.literal_eval(re.search(rf"^{key} = (\[.*?\])$", text, re.M | re.S)[1]), sep="\n")
EOF
}

# environment NAME REQUIREMENT...: sets `python` to its interpreter, with the extension built.
environment() {
  local home=$VENVS/$1
  shift
  python=$home/bin/python
  if [[ "$(cat "$home/requirements" 2>/dev/null)" != "$*" ]]; then
    echo "== Installing $home"
    [[ -x $python ]] || "${PYTHON:-python3}" -m venv "$home"
    "$python" -m pip install --quiet --disable-pip-version-check "$@"
    echo "$*" >"$home/requirements"
  fi
  export PYTHONPATH=$PWD
  "$python" -m tensorconv_ext build
}

cpu_environment() {
  local packages
  mapfile -t packages < <(requirements test)
  environment cpu torch==2.13.0 "${packages[@]}" ruff==0.17.8 mypy==2.5.0 clang-format==23.1.5
}

cuda_environment() {
  local packages
  mapfile -t packages < <(requirements test)
  environment cuda torch==2.14.1 torchvision==0.29.1 'numba-cuda[cu13]' "${packages[@]}"
}

# The CUDA environment, with the extension built for and run under ASan and UBSan.
sanitized_environment() {
  cuda_environment
  export TENSORCONV_CXXFLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=undefined'
  # The simulator runs no device code, so one architecture will do.
  TORCH_CUDA_ARCH_LIST=9.0 "$python" -c '
import sys; sys.path.append("tensorconv_ext"); from _build import loader; loader.find_or_build()'
  # Python is not built with ASan, whose hook for C++ exceptions needs libstdc++ from the start.
  LD_PRELOAD="$(${CXX:-c++} -print-file-name=libasan.so) $(${CXX:-c++} -print-file-name=libstdc++.so)"
  export LD_PRELOAD PYTHONMALLOC=malloc UBSAN_OPTIONS=print_stacktrace=1
  # The libraries around us leak on purpose, and mix their allocators. Tests count our own leaks.
  export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:alloc_dealloc_mismatch=0:malloc_context_size=2
}
