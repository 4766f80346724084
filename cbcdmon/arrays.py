"""The array type that crosses module borders."""

from typing import Any

import numpy as np

# NumPy's and OpenCV's stubs lose the element type in most operations, so docstrings state it.
Array = np.ndarray[Any, np.dtype[Any]]
