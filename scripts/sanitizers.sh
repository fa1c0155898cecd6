# shellcheck shell=bash disable=SC2154 # The variables are those of common.sh.
# The instrumented builds, for scripts/test.

clang_version=19

symbolizer() {
  command -v "llvm-symbolizer-$clang_version"
}

# build_sanitized address|thread|fuzz TARGET...: sets $build and $hangdog to that build's.
build_sanitized() {
  local sanitizer=$1
  shift
  build=$root/build-$sanitizer
  # shellcheck disable=SC2034 # For the caller.
  hangdog=$build/python/hangdog/bin/hangdog
  need_packages {clang,lld,llvm}-$clang_version "libclang-rt-$clang_version-dev"
  (
    take_turn "$build"
    say "Building in $build"
    cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DHANGDOG_BUILD_TESTS=ON \
      -DCMAKE_C_COMPILER="clang-$clang_version" -DCMAKE_CXX_COMPILER="clang++-$clang_version" \
      -DHANGDOG_SANITIZER="$sanitizer" >/dev/null
    cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
  )
  link_py_spy
}

# without_findings COMMAND...: fails if that does, or if a sanitizer speaks in any process below it.
# A job outlives its agent, so a test may well pass though the agent has died of a finding.
without_findings() {
  local folder status options
  # Some tests run as another user, or with a /tmp of their own.
  folder=$(mktemp -d -p /var/tmp)
  chmod 1777 "$folder"
  install -m 644 "$root/tests/sanitizers/tsan_suppressions.txt" "$folder/.suppressions"
  options="log_path=$folder/finding:log_exe_name=1:handle_abort=1:handle_sigill=1:handle_sigbus=0"
  # Else the job inherits another limit on core files than it has without hangdog.
  options+=":disable_coredump=0:external_symbolizer_path=$(symbolizer)"
  ASAN_OPTIONS=$options UBSAN_OPTIONS=$options:print_stacktrace=1 \
    TSAN_OPTIONS=$options:second_deadlock_stack=1:suppressions=$folder/.suppressions \
    with_status "$@"
  if compgen -G "$folder/*" >/dev/null; then
    tail -n 120 --verbose "$folder"/* >&2
    die "a sanitizer has found a fault; the whole reports are in $folder"
  fi
  rm -r "$folder"
  return "$status"
}

# fuzz TARGET SECONDS: goes on from the inputs that earlier runs have kept.
fuzz() {
  local corpus=$build/corpus/$1 found=$build/found
  mkdir -p "$corpus" "$found"
  say "Fuzzing $1 for $2 s"
  if UBSAN_OPTIONS=print_stacktrace=1:external_symbolizer_path=$(symbolizer) \
    "$build/tests/fuzz/fuzzer" --target="$1" -max_total_time="$2" -max_len=8192 -timeout=20 \
    -print_funcs=0 -artifact_prefix="$found/$1-" "$corpus" "$root/tests/fuzz/inputs/$1" \
    2>"$corpus.log"; then
    grep DONE "$corpus.log"
  else
    grep -av '^#[0-9]' "$corpus.log" | cut -c -300 | tail -n 80 >&2
    return 1
  fi
}

# replay TARGET FOLDER
replay() {
  say "Replaying $2"
  find "$2" -type f -print0 |
    xargs -0 --no-run-if-empty "$build/tests/fuzz/fuzzer" --target="$1" 2>"$2.replay.log" || {
    tail -n 5 "$2.replay.log" >&2
    return 1
  }
}
