"""Facts about the chosen device."""

from _tilescope import devices


def get_num_sms(device_id: int = 0) -> int:
    return devices.device().sm_count


def get_device_name(device_id: int = 0) -> str:
    return devices.device().name


def get_max_dynamic_shared_size_bytes(device_id: int = 0, format: str = "bytes") -> int:
    return devices.device().shared_bytes // {"bytes": 1, "kb": 1 << 10, "mb": 1 << 20}[format]
