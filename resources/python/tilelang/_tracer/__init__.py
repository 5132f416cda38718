"""Turns a kernel's Python function into IR: its syntax tree is rewritten into builder calls, then run once."""
