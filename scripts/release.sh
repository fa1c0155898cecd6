# shellcheck shell=bash
# What the release wheel and the tests of deploy/ need. Source it after common.sh.
# shellcheck disable=SC2154 # common.sh sets $root, $build, $cache and $tools.

auditwheel_package=auditwheel==6.8.2

# Prints what keeps this machine from building the release wheel, if anything does.
obstacle_to_release() {
  if [[ $(getconf GNU_LIBC_VERSION) != 'glibc 2.36' ]]; then
    echo "the release wheel is built on Debian 12, which scripts/in-debian starts in a container"
  elif ! has_micromamba; then
    echo "glibc 2.28 comes from conda-forge, and micromamba is not installed"
  fi
}

# need_old_glibc ARCHITECTURE: sets $old_glibc to the root folder of a glibc 2.28.
need_old_glibc() {
  local folder=$cache/glibc-2.28-$1
  old_glibc=$folder/$1-conda-linux-gnu/sysroot
  need_conda_package "$folder" "sysroot_linux-${1#x86_}=2.28"
}

# make_debian ARCHIVE RELEASE PACKAGE...: the files of a Debian with pip, for `docker import`.
make_debian() {
  local archive=$1 release=$2 packages=(python3-pip "${@:3}") folder as_root=() status=0
  [[ -e $archive ]] && grep -qsxF "${packages[*]}" "$archive.ready" && return 0
  say "Installing Debian $release in $archive"
  ((EUID == 0)) || as_root=(sudo)
  folder=$(mktemp -d "$archive.XXXXXX")
  # eatmydata spares dpkg a wait for the disk after each file. /wheels lets pip do with no network.
  local install=("${as_root[@]}" eatmydata debootstrap --variant=minbase
    --include="$(IFS=, && echo "${packages[*]}")" "$release" "$folder/root")
  # Debian moves a release off its mirrors some time after its support has ended.
  { "${install[@]}" || "${install[@]}" http://archive.debian.org/debian; } >"$archive.log" 2>&1 &&
    "$tools/pip" download --quiet --dest "$folder/wheels" "$py_spy_package" scikit-build-core &&
    "${as_root[@]}" tar --create --directory "$folder/root" --exclude='./var/cache/apt/*' \
      --exclude='./var/lib/apt/lists/*' --exclude='./usr/share/'{doc,info,locale,man} \
      --exclude='./dev/*' . --directory "$folder" wheels >"$folder/tar" &&
    mv "$folder/tar" "$archive" || status=$?
  "${as_root[@]}" rm -rf --one-file-system "$folder"
  ((status == 0)) || die "could not install Debian $release; see $archive.log"
  echo "${packages[*]}" >"$archive.ready"
}

need_container_tools() {
  need_docker
  need_current_torch
  need_tools
  need_packages debootstrap debian-archive-keyring eatmydata
}

# Installs all that tests/e2e/deploy needs, builds the wheel unless $wheels has it, and exports the
# paths to them.
prepare_release_tests() {
  need_container_tools
  need_old_glibc "$(uname -m)"
  need_tools "$auditwheel_package"
  export HANGDOG_WHEEL HANGDOG_DEBIAN_11=$cache/debian-11.tar HANGDOG_OLD_GLIBC=$old_glibc
  # It waits for downloads much of the time.
  make_debian "$HANGDOG_DEBIAN_11" bullseye &
  local installer=$!
  if [[ -z $wheels ]]; then
    HANGDOG_WHEEL=$("$root/scripts/build-wheel" "$build/release")
  else
    HANGDOG_WHEEL=$(compgen -G "$wheels/hangdog-*manylinux*_$(uname -m).whl") ||
      die "$wheels has no release wheel for $(uname -m)"
    # For attach, which runs outside the containers, and needs the py-spy that comes with it.
    # shellcheck disable=SC2034 # For the caller.
    hangdog=$cache/unpacked-wheel/hangdog/bin/hangdog
    "$tools/pip" install --quiet --upgrade --target "$cache/unpacked-wheel" "$HANGDOG_WHEEL"
  fi
  wait "$installer"
}

# Exports the source archive, and a Debian 12 that has only what docs/building.md asks for.
prepare_source_tests() {
  need_container_tools
  export HANGDOG_SDIST HANGDOG_DEBIAN_12=$cache/debian-12.tar
  make_debian "$HANGDOG_DEBIAN_12" bookworm python3-venv git "${build_packages[@]}"
  HANGDOG_SDIST=$("$root/scripts/build-wheel" --for sdist "$build/release")
}

# Adds to HANGDOG_TEST_IMAGES the public images that the engine has. It pulls none of its own accord.
choose_images() {
  local image
  for image in ubuntu:22.04 ubuntu:24.04 rockylinux:8; do
    if [[ " ${HANGDOG_TEST_IMAGES:-} " == *" $image "* ]]; then
      continue
    elif docker image inspect "$image" &>/dev/null; then
      export HANGDOG_TEST_IMAGES+=" $image"
    else
      say "To test on $image too, run: docker pull $image"
    fi
  done
}
