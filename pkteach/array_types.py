"""The type alias of a NumPy array in annotations."""

from typing import Any

from numpy.typing import NDArray

#: An array of any element type: floats, indices or a Boolean mask.
Array = NDArray[Any]
