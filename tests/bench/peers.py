"""Tilescope beside TileLang, Triton, cuBLAS, cuDNN and torch: the tables of docs/performance.md, in one run.

Run it with a Python that has torch and Triton. Each part is a script in this folder that also runs by itself.
Options that this does not know go to waiting.py.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import torch
import triton
from two_compilers import under_tilescope

HERE = Path(__file__).parent


def parts(examples, tilelang_python, waiting_options=()):
    tilelang = ["--tilelang-python", tilelang_python]
    return {
        "examples": [sys.executable, HERE / "examples_vs_tilelang.py", examples, *tilelang],
        "compilers": [sys.executable, HERE / "gemm_vs_compilers.py", *tilelang],
        "gemm": under_tilescope(HERE / "gemm_vs_cublas.py"),
        "attention": under_tilescope(HERE / "attention_vs_cudnn.py"),
        "bandwidth": under_tilescope(HERE / "bandwidth_vs_torch.py"),
        "waiting": [sys.executable, HERE / "waiting.py", "--examples", examples, *tilelang, *waiting_options],
    }


def print_versions(tilelang_python):
    ask = [tilelang_python, "-c", "import importlib.metadata as m; print(m.version('tilelang'))"]
    print(
        f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()},",
        f"torch {torch.__version__}, Triton {triton.__version__},",
        f"TileLang {subprocess.check_output(ask, text=True).strip()}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", help="TileLang's examples folder")
    parser.add_argument("--tilelang-python", required=True, help="a Python with the real TileLang")
    parser.add_argument("--only", nargs="+", choices=parts("", ""), help="the parts to run")
    options, waiting_options = parser.parse_known_args()
    print_versions(options.tilelang_python)
    failed = []
    for name, command in parts(options.examples, options.tilelang_python, waiting_options).items():
        if not options.only or name in options.only:
            print(f"\n## {name}\n", flush=True)
            if subprocess.run(command).returncode != 0:
                failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
