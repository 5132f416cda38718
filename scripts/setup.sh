# Shared by ./run, ./run-tests and .ci/run, which source it from the top of the checkout.
# Everything here reports on standard error, so that a command's own output stays clean.
# shellcheck shell=bash

install_system_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Without apt, install the equivalents of these packages and build with CMake: ${missing[*]}" >&2
        return 1
    fi
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# install_python_packages MODULE=REQUIREMENT...: installs into .venv those whose module it cannot find.
install_python_packages() {
    # The environment sees the system's packages, so a torch that is already there is used.
    [[ -x .venv/bin/pip ]] || python3 -m venv --system-site-packages .venv >&2
    local missing
    missing=$(.venv/bin/python - "$@" <<'PYTHON'
import importlib.util, sys
def present(module):
    parent = module.rpartition(".")[0]
    return (not parent or present(parent)) and importlib.util.find_spec(module) is not None
for module, _, requirement in (entry.partition("=") for entry in sys.argv[1:]):
    if not present(module):
        print(requirement)
PYTHON
    )
    [[ -n $missing ]] || return 0
    echo "Installing ${missing//$'\n'/ } into .venv" >&2
    xargs -d '\n' .venv/bin/pip install --quiet --disable-pip-version-check <<<"$missing" >&2
}

# ON or OFF: $TILESCOPE_WINDOW, else what the build folder was set up with.
window=${TILESCOPE_WINDOW:-$(sed -n 's/^TILESCOPE_WINDOW:BOOL=//p' build/CMakeCache.txt 2>/dev/null || true)}
window=${window:-ON}

# What CPack needs to work out a Debian package's dependencies.
packaging_tools=(dpkg-dev file)

# set_up [MORE SYSTEM PACKAGES...]
set_up() {
    local packages=(cmake ninja-build clang-19 mold g++ pkg-config llvm-19-dev libzstd-dev zlib1g-dev libfmt-dev
        nlohmann-json3-dev libcli11-dev libboost-dev libboost-context-dev libgtest-dev libgmock-dev libbenchmark-dev
        python3 python3-venv)
    [[ $window == OFF ]] ||
        packages+=(qt6-base-dev qt6-svg-dev qt6-qpa-plugins libgl-dev libgraphviz-dev graphviz fonts-dejavu-core)
    install_system_packages "${packages[@]}" "$@"
    packages=(numpy=numpy pytest=pytest)
    compgen -G "${CUDA_HOME:-/usr/local/cuda}/lib64/libnvrtc.so*" >/dev/null ||
        packages+=('nvidia.cu13=nvidia-cuda-nvrtc==13.0.*')
    install_python_packages "${packages[@]}"
}

# build TARGET...
build() {
    if [[ ! -f build/build.ninja ]] || ! grep -qx "TILESCOPE_WINDOW:BOOL=$window" build/CMakeCache.txt; then
        cmake --preset default --log-level=WARNING "-DTILESCOPE_WINDOW=$window" >&2
    fi
    # Silent when there is nothing to do.
    ninja -C build "$@" | sed -uE '/^ninja: (Entering|no work)|Re-checking globbed/d' >&2
}
