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
