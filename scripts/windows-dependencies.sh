# shellcheck shell=bash
# Cross-builds the libraries that hangdog.exe links to, from Debian's source packages, once.
# Source scripts/common.sh first.
# shellcheck disable=SC2154 # It sets $root and $cache.

windows=$cache/windows
windows_prefix=$windows/prefix
windows_sources=$windows/sources
windows_jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

need_mingw() {
  command -v apt-get >/dev/null || die "the Windows build needs Debian 12"
  need_packages g++-mingw-w64-x86-64-posix cmake ninja-build ccache dpkg-dev
}

# quietly NAME COMMAND...: shows the output only if the command fails.
quietly() {
  local log=$windows/$1.log
  shift
  mkdir -p "$windows"
  "$@" >"$log" 2>&1 && return 0
  tail -n 40 "$log" >&2
  die "'$*' failed; all of its output is in $log"
}

# source_apt PROGRAM ARGUMENT...: with source lists of our own, which leaves the machine's alone.
source_apt() {
  local program=$1 apt=$windows/apt
  shift
  "$program" -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
    -o Dir::State::Lists="$apt/lists" -o Dir::Cache="$apt/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}

update_source_lists() {
  local apt=$windows/apt
  mkdir -p "$apt/lists/partial" "$apt/cache/archives/partial"
  [[ -n $(apt-get indextargets 'Origin: Debian') ]] || die "run apt-get update, as root, first"
  # shellcheck disable=SC2016 # These are apt's fields.
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
    grep -v -e -backports | sort -u >"$apt/sources.list"
  quietly apt source_apt apt-get update
}

# need_sources PACKAGE...: unpacks each, with Debian's patches, in $windows_sources/PACKAGE.
need_sources() {
  local package version download=$windows/download
  update_source_lists
  mkdir -p "$windows_sources"
  for package; do
    [[ ! -d $windows_sources/$package ]] || continue
    # A mirror may list a version whose files it does not have yet.
    for version in $(source_apt apt-cache madison "$package" |
      awk '/Sources$/ {print $3}' | sort -ruV); do
      rm -rf "$download" && mkdir "$download"
      if (cd "$download" && source_apt apt-get source -qq "$package=$version" >/dev/null); then
        mv "$download"/*/ "$windows_sources/$package"
        break
      fi
      say "The source of $package $version is not available"
    done
    [[ -d $windows_sources/$package ]] || die "cannot download Debian's source package $package"
  done
  rm -rf "$download"
}

# copy_headers FOLDER SUBFOLDER
copy_headers() {
  mkdir -p "$windows_prefix/include"
  (cd "$1" && find -L "$2" -type f \( -name '*.h' -o -name '*.hpp' -o -name '*.inc' \) \
    -exec cp -Lp --parents -t "$windows_prefix/include" {} +)
}

# build_dependencies TARGET [CMAKE_OPTION...]
build_dependencies() {
  quietly configure cmake -S "$windows/project" -B "$windows/build" -G Ninja \
    --toolchain "$windows/project/toolchain.cmake" -DCMAKE_BUILD_TYPE=Release \
    -DHANGDOG_WINDOWS_PREFIX="$windows_prefix" -DSOURCES="$windows_sources" "${@:2}"
  quietly "$1" cmake --build "$windows/build" --parallel "$windows_jobs" --target "$1"
}

# A build folder belongs to one source folder, and every checkout shares this one.
copy_project() {
  mkdir -p "$windows/project"
  cp -p "$root"/cmake/windows/{libraries/CMakeLists.txt,toolchain.cmake} "$windows/project"
}

# GCC before 12.3 reads a path's bytes as Latin-1, though it writes them as UTF-8. A corrected copy of
# its header is found before its own.
fix_path_header() {
  local own
  own=$(x86_64-w64-mingw32-g++-posix -print-file-name=include/c++/bits/fs_path.h)
  mkdir -p "$windows_prefix/include/bits"
  sed 's/\(struct _UCvt : std::codecvt\)<wchar_t, char, std::mbstate_t>/\1_utf8_utf16<wchar_t>/' \
    "$own" >"$windows_prefix/include/bits/fs_path.h"
}

# Abseil and GoogleTest: enough for the platform layer, the probe and their tests.
need_small_windows_dependencies() {
  need_mingw
  [[ -e $windows/small.ready ]] && return 0
  need_packages googletest
  say "Building Abseil and GoogleTest for Windows in $windows"
  need_sources abseil
  copy_project
  copy_headers "$windows_sources/abseil" absl
  copy_headers /usr/src/googletest/googletest/include gtest
  copy_headers /usr/src/googletest/googlemock/include gmock
  fix_path_header
  build_dependencies small
  touch "$windows/small.ready"
}

openssl_options=(mingw64 no-shared no-tests no-module no-engine no-dso no-legacy no-autoload-config
  --cross-compile-prefix=x86_64-w64-mingw32- CC=gcc-posix -O1)

build_openssl() (
  cd "$windows_sources/openssl" || exit
  quietly openssl ./Configure "${openssl_options[@]}"
  quietly openssl make clean
  # Any user can make the default, \usr\local\ssl. --openssldir would take C:/ for a relative path.
  quietly openssl make -j "$windows_jobs" OPENSSLDIR=C:/Windows/System32/OpenSSL build_libs
  copy_headers include openssl
  cp -p libssl.a libcrypto.a "$windows_prefix/lib"
  echo "${openssl_options[*]}" >"$windows/openssl.ready"
)

has_openssl() {
  grep -qsxF -e "${openssl_options[*]}" "$windows/openssl.ready"
}

prepare_large_sources() {
  # Debian leaves out the generated tables.
  quietly re2 make -C "$windows_sources/re2" REBUILD_TABLES=1 \
    re2/perl_groups.cc re2/unicode_casefold.cc re2/unicode_groups.cc
  # One of Debian's patches uses a name that Windows does not have.
  sed -i 's/\bINADDRSZ\b/NS_INADDRSZ/' "$windows_sources/c-ares/src/lib/inet_net_pton.c"
  (cd "$windows_sources/sqlite3" && quietly sqlite3 ./configure && quietly sqlite3 make sqlite3.c)
}

# All the rest: gRPC, Protobuf, RE2, c-ares, OpenSSL and SQLite.
need_windows_dependencies() {
  need_small_windows_dependencies
  [[ -e $windows/large.ready ]] && has_openssl && return 0
  need_packages libz-mingw-w64-dev make gcc perl python3 tcl unicode-data
  say "Building gRPC and the rest for Windows in $windows. This takes 30 minutes of CPU time, once"
  need_sources grpc protobuf re2 c-ares openssl sqlite3
  copy_project
  prepare_large_sources
  has_openssl || build_openssl
  copy_headers "$windows_sources/grpc/include" .
  copy_headers "$windows_sources/protobuf/src" google
  copy_headers "$windows_sources/re2" re2
  copy_headers "$windows_sources/sqlite3" sqlite3.h
  build_dependencies large -DWITH_GRPC=ON
  touch "$windows/large.ready"
}
