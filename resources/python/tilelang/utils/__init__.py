from . import device, target  # noqa: F401
from .tensor import TensorSupplyType, map_torch_type, torch_assert_close  # noqa: F401
