"""`make sanitize` has every Python import this as it starts.

A Python that a test starts loads the sanitizer's library late, along with relaxc. NumPy must be loaded
before then, or its C++ would allocate with one library and free with the other.
"""

import numpy  # noqa: F401
