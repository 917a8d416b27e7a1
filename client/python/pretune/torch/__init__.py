"""pretune for PyTorch: warming a module from example inputs, and a permute that is tuned."""

from pretune.torch._permute import permute
from pretune.torch._warm import problems, warm

__all__ = ["permute", "problems", "warm"]
