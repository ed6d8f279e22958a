"""Mininet's examples import each other. Where it is installed, this leads to its copies of them."""

import os
import sys

DEBIAN_FOLDER = "/usr/share/doc/mininet/examples"

__path__ = [os.path.join(folder, "mininet", "examples") for folder in sys.path] + [DEBIAN_FOLDER]
