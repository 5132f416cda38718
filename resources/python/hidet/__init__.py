"""Stands in for Hidet, in both its v0.2.2 and its current API. _namespaces.py says where each name lives."""

from . import _namespaces

__version__ = "0.6.1"

_namespaces.install()
