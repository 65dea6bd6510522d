# SPDX-License-Identifier: GPL-2.0
"""usage: copy_python.py DIRECTORY MODULE

Copy this Python with only what MODULE imports. The guest takes too long to copy all of it.
"""
import importlib
import py_compile
import shutil
import sys
from pathlib import Path

home, prefix = Path(sys.argv[1]), Path(sys.base_prefix).resolve()


def place(path):
    copy = home / path.relative_to(prefix)
    copy.parent.mkdir(parents=True, exist_ok=True)
    return copy


# shutil does without these, and each would load a library of the host.
sys.modules.update(dict.fromkeys(("zlib", "bz2", "_bz2", "lzma", "_lzma")))
for name in sys.argv[2], "encodings.ascii", "encodings.idna", "encodings.utf_8":
    importlib.import_module(name)
for module in list(sys.modules.values()):
    path = Path(getattr(module, "__file__", None) or "/")
    path = path.parent.resolve() / path.name
    if not path.is_relative_to(prefix) or "site-packages" in path.parts:
        continue
    if path.suffix == ".py":
        py_compile.compile(path, place(path.with_suffix(".pyc")), doraise=True)
    else:
        shutil.copy(path, place(path))

(home / "bin").mkdir(exist_ok=True)
shutil.copy(Path(sys.executable).resolve(), home / "bin/python3")
