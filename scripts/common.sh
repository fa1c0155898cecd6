# shellcheck shell=bash
# What the scripts in this folder share. Each function installs or builds only what is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${HANGDOG_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/hangdog}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
tools=$cache/tools/bin
build=$root/build
hangdog=$build/python/hangdog/bin/hangdog
py_spy_package=py-spy==0.4.4
# shellcheck disable=SC2034 # For the scripts that source this one.
pytest_packages=(pytest==9.2.0 pytest-xdist==3.9.0)

# Lets every checkout and build folder share one cache.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
export PIP_DISABLE_PIP_VERSION_CHECK=1

say() {
  printf '==> %s\n' "$*" >&2
}

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# with_status COMMAND...: runs it in a subshell that stops at its first failure, and sets $status.
# With `COMMAND || status=$?`, set -e would be off in all that it runs.
with_status() {
  set +e
  (
    set -e
    "$@"
  )
  status=$?
  set -e
}

# run_suites NAME...: runs every suite_NAME, and then fails if any of them has.
run_suites() {
  local suite status failed=()
  # pytest turns Ctrl-C into a plain failure, after which the next suite would start.
  trap 'exit 130' INT
  for suite; do
    say "Testing: $suite"
    with_status "suite_$suite"
    ((status == 0)) || failed+=("$suite")
  done
  ((${#failed[@]} == 0)) || die "these suites failed: ${failed[*]}"
  say "No suite failed"
}

# take_turn FOLDER: until this subshell ends, any other script waits here for the same folder.
take_turn() {
  local lock
  mkdir -p "$1"
  exec {lock}<"$1"
  flock "$lock"
}

# need_packages DEBIAN_PACKAGE...
need_packages() (
  take_turn "$cache"
  # Elsewhere the packages have other names, and CMake says which libraries are missing.
  command -v apt-get >/dev/null || return 0
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "ask root to run: apt-get install -y ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One broken source in the user's list need not stop the installation.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
)

# need_tools NAME==VERSION...: from PyPI, into $tools.
need_tools() (
  take_turn "$cache/tools"
  need_packages python3-venv
  if ! [[ -x $tools/python && -x $tools/pip ]]; then
    python3 -m venv --clear "$cache/tools"
  fi
  local tool name missing=()
  for tool; do
    name=${tool%==*}
    compgen -G "$cache/tools/lib/*/site-packages/${name//-/_}-${tool#*==}.dist-info" >/dev/null ||
      missing+=("$tool")
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  "$tools/pip" install --quiet "${missing[@]}"
)

has_micromamba() {
  command -v micromamba >/dev/null
}

# need_micromamba WHAT: for that, which comes from conda-forge.
need_micromamba() {
  has_micromamba || die "install micromamba, to get $1 from conda-forge"
}

# need_conda_package FOLDER NAME=VERSION
need_conda_package() {
  [[ -e $1.ready ]] && return 0
  need_micromamba "${2%=*}"
  say "Installing $2 in $1"
  rm -rf "$1"
  micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2"
  touch "$1.ready"
}

# need_root TO_DO_WHAT
need_root() {
  ((EUID == 0)) || die "only root can $1; use sudo"
}

need_docker() {
  docker info >/dev/null 2>&1 || die "no Docker engine answers; install and start one"
}

# need_torch VERSION [CONDA_PACKAGE...]: sets $python to one that has this torch, for the CPU.
need_torch() {
  local version=$1 folder=$cache/torch-$1
  shift
  python=$folder/bin/python
  [[ -e $folder.ready && -x $python ]] && return 0
  say "Installing torch $version in $folder"
  rm -rf "$folder" "$folder.ready"
  if has_micromamba; then
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
      "pytorch-cpu=$version" numpy "$@"
  else
    need_packages python3-venv
    python3 -m venv "$folder"
    # The default build brings gigabytes of CUDA with it.
    "$python" -m pip install --quiet --retries 1 \
      --index-url https://download.pytorch.org/whl/cpu "torch==$version.*" || true
    "$python" -m pip install --quiet "torch==$version.*" numpy
  fi
  touch "$folder.ready"
}

need_current_torch() {
  need_torch 2.14
}

# Sets $python to one with the newest torch from PyPI, which is built for CUDA.
need_newest_torch() {
  need_packages python3-venv
  python=$cache/torch-newest/bin/python
  [[ -x $python ]] || python3 -m venv "$cache/torch-newest"
  say "Installing the newest torch"
  "$python" -m pip install --quiet --upgrade torch numpy
}

# Sets $python to one with the latest nightly torch. That is built for CUDA, so that it has NCCL.
need_nightly_torch() {
  need_packages python3-venv
  python=$cache/torch-nightly/bin/python
  say "Installing the nightly torch"
  python3 -m venv --clear "$cache/torch-nightly"
  "$python" -m pip install --quiet --pre torch numpy \
    --index-url "${HANGDOG_NIGHTLY_INDEX:-https://download.pytorch.org/whl/nightly/cu130}"
  "$python" -c 'import torch; print("torch", torch.__version__)'
}

# need_cuda_torch VERSION: sets $python to one that has this torch from PyPI, built for CUDA.
need_cuda_torch() {
  local folder=$cache/torch-cuda-$1
  python=$folder/bin/python
  [[ -e $folder.ready && -x $python ]] && return 0
  need_packages python3-venv
  say "Installing torch $1 for CUDA in $folder"
  [[ -x $python ]] || python3 -m venv "$folder"
  "$python" -m pip install --quiet "torch==$1.*" numpy
  touch "$folder.ready"
}

has_gpu() {
  nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU'
}

# Sets $python to HANGDOG_TEST_PYTHON, or else to one whose torch is built for CUDA.
need_gpu_torch() {
  python=${HANGDOG_TEST_PYTHON:-}
  [[ -n $python ]] || need_newest_torch
}

# need_beside_torch NAME PACKAGE...: sets $python to one that adds these to the present one's.
need_beside_torch() {
  local folder=$cache/$1 site
  shift
  # The mark lists the packages, so that a new list is installed anew.
  if [[ ! -e $folder.ready || $(<"$folder.ready") != "$*" ]]; then
    say "Installing $*"
    "$python" -m venv --clear "$folder"
    # Unlike --system-site-packages, this works when the present one is a venv too.
    site='import sysconfig; print(sysconfig.get_path("purelib"))'
    "$python" -c "$site" >"$("$folder/bin/python" -c "$site")/torch.pth"
    "$folder/bin/python" -m pip install --quiet "$@"
    echo "$*" >"$folder.ready"
  fi
  python=$folder/bin/python
}

# Sets $nvidia to a folder with the headers and libraries of NCCL and of the CUDA runtime.
need_nvidia_wheels() {
  local folder=$cache/nvidia-wheels
  # shellcheck disable=SC2034 # For the caller.
  nvidia=$folder/nvidia
  [[ -e $folder.ready ]] && return 0
  need_tools
  say "Installing NCCL and the CUDA runtime in $folder"
  # The runtime's headers include some that come with nvcc and CCCL.
  "$tools/pip" install --quiet --upgrade --target "$folder" nvidia-nccl-cu12==2.32.3 \
    nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86 nvidia-cuda-cccl-cu12==12.9.27
  touch "$folder.ready"
}

library_packages=(libgrpc++-dev libprotobuf-dev libabsl-dev libre2-dev libc-ares-dev libssl-dev
  zlib1g-dev libcli11-dev libdw-dev libsqlite3-dev libutfcpp-dev nlohmann-json3-dev)
build_packages=(g++ cmake ninja-build ccache pkg-config protobuf-compiler protobuf-compiler-grpc
  "${library_packages[@]}")

need_build_packages() {
  need_packages "${build_packages[@]}"
}

# The executable looks for it beside its package.
link_py_spy() {
  need_tools "$py_spy_package"
  mkdir -p "$build/python/bin"
  ln -sf "$tools/py-spy" "$build/python/bin/py-spy"
}

# build_hangdog [CMAKE_OPTION...]: makes $hangdog.
build_hangdog() (
  take_turn "$build"
  need_build_packages
  say "Building in $build"
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache || true)" \
    -DHANGDOG_WERROR="${HANGDOG_WERROR:-OFF}" "$@" >/dev/null
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  link_py_spy
  [[ -x $hangdog ]]
)

build_hangdog_and_tests() {
  need_packages libgtest-dev libgmock-dev libbenchmark-dev
  build_hangdog -DHANGDOG_BUILD_TESTS=ON
}

# Sets $promtool. The package is only unpacked, since installing it would start a service.
need_promtool() {
  local folder=$cache/prometheus
  promtool=$(command -v promtool) && return 0
  # shellcheck disable=SC2034 # For the caller.
  promtool=$folder/usr/bin/promtool
  [[ -e $folder.ready ]] || ! command -v apt-get >/dev/null && return 0
  say "Unpacking promtool in $folder"
  # With lists of its own, this needs no root and does not depend on the machine's being fresh.
  local apt=(apt-get -qq -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder/lists"
    -o "APT::Sandbox::User=$(id -un)")
  rm -rf "$folder"
  mkdir -p "$folder/lists/partial"
  "${apt[@]}" update || true
  # Newer releases have it in a package of its own.
  (cd "$folder" && { "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus; })
  dpkg-deb --fsys-tarfile "$folder"/*.deb | tar -x -C "$folder" ./usr/bin/promtool
  rm -rf "$folder/lists" "$folder"/*.deb
  touch "$folder.ready"
}
