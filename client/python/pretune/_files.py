"""Where the programs and libraries are."""

import os
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# In a wheel, and where the package is in PREFIX/share/pretune/python.
_PREFIXES = (_PACKAGE / "_native", _PACKAGE / "../../../..")


def installed(folder: str, name: str) -> str:
    """The file that came with this package, or else its bare name, for the system to look up."""
    paths = (os.path.normpath(prefix / folder / name) for prefix in _PREFIXES)
    return next(filter(os.path.exists, paths), name)


def own_wheels() -> str | None:
    """The folder on this interpreter's path that has NVIDIA's cuDNN wheel."""
    for folder in filter(None, sys.path):
        if os.path.exists(f"{folder}/nvidia/cudnn/lib/libcudnn.so.9"):
            return folder
    return None
