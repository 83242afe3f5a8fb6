# Sourced by the other scripts. Makes the virtual environments under .venvs/, once each.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
VENVS=${TENSORCONV_VENVS:-$PWD/.venvs}
export PYTHONPATH=$PWD
unset PYTHONDONTWRITEBYTECODE # each process would compile torch anew
CPU_TORCH=torch==2.13.0
CUDA_TORCH=torch==2.14.1
# One release calls CUDA through cuda.bindings, and the other has a runtime of its own.
CUPY13=cupy-cuda13x==14.3.0
CUPY12=cupy-cuda12x==14.2.0

# pyproject.toml's requirements, and those of the extras that are named.
requirements() {
  "${PYTHON:-python3}" - "$@" <<'EOF'
import ast, re, sys
text = open("pyproject.toml").read()
keys = ["dependencies", *sys.argv[1:]]
for key in keys:
    for requirement in ast.literal_eval(re.search(rf"^{key} = (\[.*?\])$", text, re.M | re.S)[1]):
        own = re.fullmatch(r"tensorconv_ext\[(\w+)\]", requirement)
        keys.append(own[1]) if own else print(requirement)
EOF
}

# install_packages NAME REQUIREMENT...: sets `python` to the interpreter of an environment that has them.
install_packages() {
  local home=$VENVS/$1
  shift
  python=$home/bin/python
  if [[ "$(cat "$home/requirements" 2>/dev/null)" != "$*" ]]; then
    echo "== Installing $home"
    [[ -x $home/bin/pip ]] || "${PYTHON:-python3}" -m venv "$home"
    # Most modules are never imported, and compiling them all takes longer than unpacking them.
    if ! "$python" -m pip install --no-compile "$@" >"$home/pip.log" 2>&1; then
      tail -n 40 "$home/pip.log" >&2
      exit 1
    fi
    echo "$*" >"$home/requirements"
  fi
}

# Builds the extension for `python`, once in a run.
build_extension() {
  [[ ${built:-} == *"<$python>"* ]] || "$python" -m tensorconv_ext build >/dev/null
  built+="<$python>"
}

cpu_packages() {
  local packages
  mapfile -t packages < <(requirements test)
  install_packages cpu "$CPU_TORCH" "${packages[@]}" ruff==0.17.8 mypy==2.5.0 clang-format==23.1.5
}

cuda_packages() {
  local packages
  mapfile -t packages < <(requirements test cuda13)
  install_packages cuda "$CUDA_TORCH" torchvision==0.29.1 "$CUPY13" "${packages[@]}"
}

# The CUDA environment with CuPy and the wheels of CUDA 12 in front of it. PyPI has no recent torch
# for CUDA 12.
cupy12_packages() {
  local ask='import sysconfig; print(sysconfig.get_path("purelib"))' behind
  cuda_packages
  behind=$("$python" -c "$ask")
  install_packages cupy12 --no-deps "$CUPY12" ninja \
    nvidia-cuda-{runtime,nvrtc,nvcc,cccl}-cu12
  echo "import site; site.addsitedir('$behind')" >"$("$python" -c "$ask")/behind.pth"
}

cpu_environment() {
  cpu_packages
  build_extension
}

cuda_environment() {
  cuda_packages
  build_extension
}

# It uses the binary of the CUDA environment.
cupy12_environment() {
  cuda_environment
  cupy12_packages
}

# The CUDA environment, with the extension built for and run under ASan and UBSan.
sanitized_environment() {
  cuda_packages
  export TENSORCONV_CXXFLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=undefined'
  # The simulator needs only the PTX.
  export TORCH_CUDA_ARCH_LIST=8.0+PTX
  "$python" -c '
import sys; sys.path.append("tensorconv_ext"); from _build import choice; choice.find_or_build()'
  # Python is not built with ASan, whose hook for C++ exceptions needs libstdc++ from the start.
  LD_PRELOAD="$(${CXX:-c++} -print-file-name=libasan.so) $(${CXX:-c++} -print-file-name=libstdc++.so)"
  export LD_PRELOAD PYTHONMALLOC=malloc UBSAN_OPTIONS=print_stacktrace=1
  # The libraries around us leak on purpose, and mix their allocators. Tests count our own leaks.
  export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:alloc_dealloc_mismatch=0:malloc_context_size=2
}
