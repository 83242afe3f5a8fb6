# For GitHub Actions: copy it to .github/workflows/, and set `runs-on` to your GPU runner's labels.
name: GPU tests

on:
  push:
    branches: [main]
  workflow_dispatch:

jobs:
  test-gpu:
    name: CUDA ${{ matrix.cuda }}
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { cuda: 12, toolkit: 12.8.1, torch: cu128 } # with cupy-cuda12x
          - { cuda: 13, toolkit: 13.0.1, torch: cu130 } # with cupy-cuda13x
    container:
      # The build needs no toolkit but the extra's wheels. This image is for compute-sanitizer.
      image: nvidia/cuda:${{ matrix.toolkit }}-devel-ubuntu24.04
      options: --gpus all
    steps:
      - uses: actions/checkout@v4
      - name: Install
        run: |
          apt-get update
          apt-get install --yes python3-dev python3-venv
          python3 -m venv /opt/venv
          /opt/venv/bin/pip install torch --index-url https://download.pytorch.org/whl/${{ matrix.torch }}
          /opt/venv/bin/pip install ".[cuda${{ matrix.cuda }}]" "jax[cuda${{ matrix.cuda }}]"
          /opt/venv/bin/pip install pytest hypothesis pandas pillow pyarrow scipy
      - name: Test
        run: PYTHON=/opt/venv/bin/python scripts/test-gpu --minutes 20
      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gpu-report-cuda${{ matrix.cuda }}
          path: build/gpu-report.md
