"""Facts about the chosen device."""

from _tilescope import runtime


def get_num_sms(device_id: int = 0) -> int:
    return runtime.device().sm_count


def get_device_name(device_id: int = 0) -> str:
    return runtime.device().name


def get_max_dynamic_shared_size_bytes(device_id: int = 0, format: str = "bytes") -> int:
    return runtime.device().shared_bytes // {"bytes": 1, "kb": 1 << 10, "mb": 1 << 20}[format]
