"""Where `tritonserver` is: in NVIDIA's image, or else in NVIDIA's wheel, which has no TensorRT."""

import os
import platform
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from monolift.core.errors import ServerError

IMAGE_ROOT = Path("/opt/tritonserver")
_STUB = "triton_python_backend_stub"


class TritonInstall:
    def __init__(self) -> None:
        self.root = IMAGE_ROOT if (IMAGE_ROOT / "bin").is_dir() else _wheel_root()
        self.binary = self.root / "bin" / "tritonserver"

    def backends(self, scratch: Path) -> Path:
        """The wheel keeps a stub for each Python version. Triton wants one, beside its backend."""
        if self.root == IMAGE_ROOT:
            return self.root / "backends"
        stub = self.root / "python_backend_stubs" / sysconfig.get_python_version() / _STUB
        shutil.copytree(self.root / "backends", scratch, copy_function=os.symlink)
        (scratch / "python" / _STUB).symlink_to(stub)
        return scratch

    def environment(self) -> dict[str, str]:
        """The stub embeds Python, and finds its packages through the first `python3` on PATH."""
        if self.root == IMAGE_ROOT:
            return dict(os.environ)
        libraries = [
            sysconfig.get_config_var("LIBDIR"),
            self.root.parents[1] / "nvidia_pytriton.libs",
        ]
        firsts = {"PATH": [Path(sys.executable).parent], "LD_LIBRARY_PATH": libraries}
        return os.environ | {
            name: os.pathsep.join(str(entry) for entry in [*first, os.environ.get(name)] if entry)
            for name, first in firsts.items()
        }


def _wheel_root() -> Path:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise ServerError(
            "Triton runs only on x86-64 Linux. Here, use detect or score on their own."
        )
    # Found without importing it: PyTriton's own API is slow to load and is not used.
    package = find_spec("pytriton")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'pytriton'", name="pytriton")
    return Path(package.origin).parent / "tritonserver"
