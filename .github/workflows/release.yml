# A tag such as v1.2.0 becomes a release with the sdist, a wheel that compiles at its first import,
# and a compiled wheel for each Python. A run by hand only builds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sources:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build
      - uses: actions/upload-artifact@v4
        with: { name: sources, path: dist/* }

  wheel:
    runs-on: ubuntu-latest
    # It has the old C library of torch's own wheels, and the nvcc that pip lacks for CUDA 12.
    container: pytorch/manylinux2_28-builder:cuda12.8
    strategy:
      matrix:
        python: [cp310, cp311, cp312, cp313, cp314]
    env:
      PYTHON: /opt/python/${{ matrix.python }}-${{ matrix.python }}/bin/python
      PIP_NO_CACHE_DIR: "1"
      # A variable of the repository: an index with torch for CUDA 12, which PyPI does not have.
      CUDA12_INDEX: ${{ vars.TORCH_CUDA12_INDEX }}
    steps:
      - uses: actions/checkout@v4
      - name: Build for each release of torch
        shell: bash
        run: |
          unset TORCH_CUDA_ARCH_LIST # each binary gets the GPUs of its torch
          # A binary is for one release, so each that an index has from 2.11 on gets its own.
          torches=()
          for index in "" ${CUDA12_INDEX:+"--index-url=$CUDA12_INDEX"}; do
            releases=$("$PYTHON" -m pip index versions torch ${index:+"$index"} | sed -n 's/^Available versions://p')
            for release in ${releases//,/}; do
              if printf '%s\n' 2.11 "$release" | sort --version-sort --check=quiet; then
                torches+=("torch===$release${index:+ $index}")
              fi
            done
          done
          [[ ${#torches[@]} -gt 0 ]]
          scripts/build-wheel --cpu "${torches[@]}"
      - name: Use it outside the checkout, with no compiler
        working-directory: /tmp
        run: |
          "$PYTHON" -m venv check
          check/bin/pip install "$GITHUB_WORKSPACE"/dist/*.whl
          PATH=/tmp/check/bin CXX=none check/bin/python -m tensorconv_ext
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.python }}", path: dist/*.whl }

  publish:
    if: github.ref_type == 'tag'
    needs: [sources, wheel]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { path: dist, merge-multiple: true }
      - run: gh release create "$GITHUB_REF_NAME" dist/* --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
