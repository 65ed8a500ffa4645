import re
import subprocess

import pytest

from tests.helpers import ROOT


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """Made by the guide's own commands."""
    folder = tmp_path_factory.mktemp("certificates")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)
    (script,) = (block for block in blocks if "openssl" in block)
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    return folder / "tls"
