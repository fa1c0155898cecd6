# shellcheck shell=bash
# Windows' Python and torch, and the end-to-end tests that run them under Wine.
# Source scripts/common.sh and scripts/wine.sh first.
# shellcheck disable=SC2154 # They set $cache, $tools, $root and $hangdog.

# need_windows_torch TORCH_VERSION PYTHON_VERSION: sets $windows_python to a python.exe that has it.
need_windows_torch() {
  local version=$1 python_version=$2 folder=$cache/windows-torch-$1
  local site=$folder/Lib/site-packages
  windows_python=$folder/python.exe
  [[ -e $folder.ready && -e $windows_python ]] && return 0
  has_micromamba || die "Python for Windows comes from conda-forge; install micromamba"
  need_tools
  say "Installing torch $version for Windows in $folder"
  rm -rf "$folder" "$folder.ready"
  CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --prefix "$folder" --platform win-64 \
    --override-channels --channel conda-forge "python=$python_version"
  # On Linux, micromamba makes this beside Lib, and Windows cannot tell the two apart.
  rm -rf "${folder:?}/lib"
  # pip would choose torch's dependencies for Linux, so they are named here.
  "$tools/pip" install --quiet --no-compile --no-deps --only-binary :all: --platform win_amd64 \
    --python-version "$python_version" --target "$site" "torch==$version" py-spy==0.4.4 \
    filelock fsspec jinja2 markupsafe 'mpmath<1.4' networkx 'setuptools<60' sympy typing-extensions
  mkdir -p "$folder/Scripts"
  mv "$site/bin/py-spy.exe" "$folder/Scripts"
  need_packages gcc-mingw-w64-x86-64-posix
  x86_64-w64-mingw32-gcc-posix -shared -o "$folder/Scripts/bcryptprimitives.dll" \
    "$root/tests/doubles/bcryptprimitives.c"
  touch "$folder.ready"
}

# windows_end_to_end [PYTEST_ARGUMENT...]: tests the build of scripts/build-windows.
windows_end_to_end() {
  need_wine
  need_tools pytest==9.2.0
  local versions chosen=()
  # The first runs every test. Between them, they take each of the adapter's ways to see a call.
  for versions in '2.7.1 3.11' '2.16.0 3.11' '2.4.1 3.11' '1.11.0 3.9'; do
    need_windows_torch "${versions% *}" "${versions#* }"
    HANGDOG=$hangdog HANGDOG_WINDOWS_PYTHON=$windows_python \
      "$tools/pytest" --quiet "$root/tests/windows" "${chosen[@]}" "$@"
    chosen=(-m every_torch)
  done
}
