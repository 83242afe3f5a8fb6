"""Finds, builds and loads the compiled module. setup.py uses the same recipe.

Nothing here imports the rest of the package, which needs that module.
"""

import sys

if sys.platform != "linux":
    _system = {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, sys.platform)
    raise ImportError(
        f"tensorconv_ext does not support {_system}: it runs only on Linux. "
        f"Use {'WSL 2' if _system == 'Windows' else 'a Linux container or virtual machine'}"
    )
