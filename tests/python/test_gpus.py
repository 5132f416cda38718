"""Machines with no driver, an old one, a full GPU or several, as tests/mock plays them."""

import os

import pytest

from scripts import CALL, LIBRARY, UNCHECKED

SNAPSHOT = """\
module(name="fill", arch="sm_80", outputs=[0])
Y = tensor(float32, (1048576,))

@kernel(grid=(1, 1, 1), threads=32)
def main(bx, by, bz, tid):
    Y[tid] = 1.0
"""

# The real torch cannot start on the mock driver. This is what the runtime asks of it.
TORCH = """\
import types
import numpy as np

cuda = types.SimpleNamespace(is_available=lambda: True)
version = types.SimpleNamespace(cuda="12.8")
_C = types.SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu: 70 + gpu)


class Tensor:
    dtype, shape, is_meta = "torch.float32", (200,), False

    def __init__(self, gpu):
        self.array, self.gpu, self.is_cuda, self.is_cpu = np.zeros(200, np.float32), gpu, gpu >= 0, gpu < 0

    get_device = lambda self: self.gpu
    data_ptr = lambda self: self.array.ctypes.data
    stride = lambda self: (1,)
    is_neg = lambda self: False
"""

# Lines 17 to 20.
ON_GPU = """\
import ctypes, torch
driver = ctypes.CDLL("libcuda.so.1")
kernel = tilelang.compile(make_shift(200))
x, y = torch.Tensor(0), torch.Tensor(0)
"""


@pytest.fixture
def mocks(program):
    return program.parents[1] / "mock"


@pytest.fixture
def machine(mocks, tmp_path, write):
    """`machine(GPUS="90,80")` is an environment with the mock driver, whose settings are prefixed with MOCK_."""
    write(TORCH, "torch.py")

    def environment(driver="driver", visible=None, **settings):
        variables = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
        variables |= {f"MOCK_{name}": str(value) for name, value in {"LOG": tmp_path / "launches", **settings}.items()}
        variables |= {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
        folders = [str(mocks / driver / "lib"), *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
        return variables | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}

    return environment


@pytest.fixture
def launches(tmp_path):
    return lambda: (tmp_path / "launches").read_text().splitlines()


@pytest.fixture
def doctor(report):
    return lambda env: {component["name"]: component for component in report("doctor", env=env)["components"]}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"driver": None}, "driver (libcuda.so.1) is not installed"),
        ({"driver": "old_driver", "VERSION": 11080}, "driver is for CUDA 11.8; update it"),
        ({"INIT": 803}, "does not start: a mock failure (CUDA_ERROR_803)"),
        ({"visible": "7"}, "CUDA_VISIBLE_DEVICES='7'"),
        ({"GPUS": 75}, "Mock GPU 0 cannot run code for sm_80"),
    ],
)
def test_without_a_usable_gpu_the_cause_is_named_and_the_simulator_runs(
    tilescope, report, write, machine, settings, cause
):
    if settings == {"driver": None}:
        settings = {"driver": write("not a library", "lib/libcuda.so.1").parents[1]}
    snapshot, env = write(SNAPSHOT.replace("1048576", "32")), machine(**settings)
    refused = tilescope("verify", snapshot, "--device", "gpu", env=env)
    assert refused.returncode == 2
    assert cause in refused.stderr
    assert report("verify", snapshot, env=env)["kernels"][0]["device"] == "sim"


def test_without_nvrtc_only_the_gpu_is_refused(tilescope, report, write, machine, mocks):
    snapshot = write(SNAPSHOT.replace("1048576", "32"))
    env = machine() | {"TILESCOPE_NVRTC": str(mocks / "nvrtc_12_4/lib/libnvrtc.so.12")}
    refused = tilescope("verify", snapshot, env=env)
    assert refused.returncode == 1
    assert "[nvrtc-missing] NVRTC 12.8 or later was not found. TILESCOPE_NVRTC is" in refused.stdout + refused.stderr
    assert report("verify", snapshot, "--device", "sim", env=env)["kernels"][0]["passed"]
    assert "__global__" in tilescope("emit", snapshot, env=env).stdout


def test_the_nvrtc_that_suits_the_driver_is_chosen(tilescope, write, machine, mocks, doctor, tmp_path):
    (tmp_path / "cuda [12]").symlink_to(mocks / "nvrtc_12_8")
    both = {"CUDA_HOME": str(mocks / "nvrtc_13_0"), "CUDA_PATH": str(tmp_path / "cuda [12]")}
    assert doctor(machine(VERSION=13000) | both)["NVRTC"]["detail"].startswith("13.0")
    assert doctor(machine(VERSION=12040) | both)["NVRTC"]["detail"].startswith("12.8")
    too_new = doctor(machine(VERSION=12040) | {"TILESCOPE_NVRTC": str(mocks / "nvrtc_13_0/lib/libnvrtc.so.13")})[
        "NVRTC"
    ]
    assert not too_new["found"]
    assert "nvidia-cuda-nvrtc-cu12" in too_new["advice"]
    refused = tilescope("bench", write(SNAPSHOT), env=machine(VERSION=12040))
    assert "the driver, which is for CUDA 12.4, cannot read what NVRTC made" in refused.stdout + refused.stderr


def test_a_full_gpu_names_the_tensor(tilescope, write, machine):
    result = tilescope("bench", write(SNAPSHOT), env=machine(MEMORY=3))
    assert result.returncode == 1
    assert "out of memory: 'Y' needs 4 MiB, and 3 of its 16384 MiB are free" in result.stdout + result.stderr


def test_the_chosen_gpu_gives_the_target_and_runs_the_script_and_the_worker(
    tilescope, report, write, machine, launches, doctor
):
    env = machine(GPUS="90,80,89", visible="2,1")
    assert doctor(env)["GPU 1"]["detail"].startswith("Mock GPU 1, sm_80")
    script = write(UNCHECKED + "import os\nprint(os.environ['CUDA_VISIBLE_DEVICES'])\n")
    (kernel,) = report("bench", script, "--gpu", 1, env=env)["kernels"]
    assert (kernel["device_name"], kernel["arch"]) == ("Mock GPU 1", "sm_80")
    assert tilescope("run", script, "--gpu", 1, env=env).stdout == "1,2\n"
    assert {line[:5] for line in launches()} == {"GPU 1"}
    refused = tilescope("verify", script, "--gpu", 2, env=env)
    assert (refused.returncode, refused.stderr) == (
        2,
        "tilescope: there is no GPU 2; there are\n  0: Mock GPU 2\n  1: Mock GPU 1\n",
    )


def test_a_call_runs_on_its_tensors_gpu_and_stream(tilescope, write, machine, launches):
    calls = "for gpu in (1, 0, 1):\n    kernel(torch.Tensor(gpu), torch.Tensor(gpu))\nkernel(x, torch.Tensor(1))\n"
    result = tilescope("run", write(LIBRARY + ON_GPU + calls), env=machine(GPUS="90,90"))
    assert launches() == ["GPU 1, stream 71", "GPU 0, stream 70", "GPU 1, stream 71"]
    assert (
        "kernel.py:23:1: error: [type] a call runs on one GPU, but 'X' is on cuda:0 and 'Y' is on cuda:1"
        in result.stderr
    )


CHOICE = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'\n"


@pytest.mark.parametrize(
    ("script", "gpu"),
    [
        (CHOICE + "import torch\n" + UNCHECKED, 1),
        ("import torch\n" + LIBRARY + CHOICE + CALL, 1),
        ("import torch\n" + LIBRARY + "tilelang.compile(make_shift(8))\n" + CHOICE + CALL, 0),
    ],
    ids=["first", "after-torch", "after-compiling"],
)
def test_a_script_may_choose_its_gpu_until_the_driver_starts(tilescope, write, machine, launches, script, gpu):
    result = tilescope("run", write(script), env=machine(GPUS="90,90"))
    assert (launches(), "too late" in result.stderr) == ([f"GPU {gpu}, stream 0"], gpu == 0)


def test_a_graph_captures_calls_on_gpu_memory_only(tilescope, write, machine, launches):
    calls = "driver.cuStreamBeginCapture_v2(ctypes.c_void_p(70), 0)\nkernel(x, y)\nkernel(x, torch.Tensor(-1))\n"
    result = tilescope("run", write(LIBRARY + ON_GPU + calls), env=machine())
    assert launches() == ["GPU 0, stream 70"]
    assert "'Y' is in host memory, so a CUDA graph cannot capture this call" in result.stderr


@pytest.mark.parametrize(
    ("setting", "options", "message"),
    [
        ("FAULT", ["--wait"], "[gpu-fault] the kernel faulted on the GPU"),
        ("HANG", ["--wait"], "[gpu-hang] the kernel did not finish on the GPU within 0.05 s"),
        ("FAULT", [], "[gpu-fault] work that was on the GPU before this call failed"),
    ],
)
def test_a_later_call_that_faults_or_hangs_ends_the_script(tilescope, write, machine, setting, options, message):
    script = write(LIBRARY + ON_GPU + "kernel(x, y)\n" * 4)
    result = tilescope("run", script, "--timeout", 0.05, *options, env=machine(**{setting: 3}))
    assert result.returncode == 1
    assert message in result.stderr
    assert f"kernel.py:{23 if options else 24}:1: note: 'shift' is called here" in result.stderr


def test_a_hang_ends_the_script_even_where_no_call_waits(tilescope, write, machine):
    ending = "print('so far')\ndriver.cuStreamSynchronize(ctypes.c_void_p(70))\n"
    script = write(LIBRARY + ON_GPU + "kernel(x, y)\n" * 4 + ending)
    result = tilescope("run", script, "--timeout", 0.05, env=machine(HANG=4))
    assert (result.returncode, result.stdout) == (1, "so far\n")
    assert "[gpu-hang] the work up to the last call of 'shift' did not finish" in result.stderr
    assert "kernel.py:26:1: note: the script had got this far" in result.stderr
