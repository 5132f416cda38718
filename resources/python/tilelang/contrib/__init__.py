"""Only the queries about the target."""

from . import nvcc  # noqa: F401
