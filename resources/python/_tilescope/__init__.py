"""What the stand-in packages share, and the host that runs a script. None of it holds compiler logic."""
