"""Changes an installed library as its next release might, for the rest of this process."""

import ctypes
import gc
import re
from importlib.machinery import SourceFileLoader


def rename(package, *names):
    """In all Python source of the package, which must not have been imported yet.

    Returns a set that gets each name once it has been found.
    """
    pattern, found, load = re.compile(rf"\b({'|'.join(names)})\b"), set(), SourceFileLoader.get_code

    def get_code(loader, module):
        if f"/{package}/" in loader.path and (met := pattern.findall(loader.get_source(module))):
            found.update(met)
            return compile(pattern.sub(r"\1X", loader.get_source(module)), loader.path, "exec")
        return load(loader, module)

    SourceFileLoader.get_code = get_code
    return found


def remove(cls, name):
    """From a compiled class, whose own code reaches its fields without their names."""
    del gc.get_referents(vars(cls))[0][name]
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))
