# shellcheck shell=bash
# The suites that need torch for CUDA. scripts/test sources it.
# shellcheck disable=SC2154 # That script and common.sh set the variables.

# Other files import what a machine with no network may lack.
nccl_tests=(tests/e2e/nccl tests/e2e/gpu tests/e2e/test_self_test.py)

# nccl_jobs: how many files of tests run at once. Each has several ranks that spin.
nccl_jobs() {
  local jobs=$(($(nproc) / 2))
  echo "${HANGDOG_TEST_JOBS:-$((jobs < 2 ? 2 : jobs > 8 ? 8 : jobs))}"
}

suite_nccl() {
  need_newest_torch
  HANGDOG_TEST_JOBS=$(nccl_jobs) end_to_end -m nccl
}

suite_old-nccl() {
  need_cuda_torch 2.11
  HANGDOG_TEST_JOBS=$(nccl_jobs) end_to_end -m '(nccl or gpu) and not compiles'
  need_cuda_torch 2.15
  HANGDOG_TEST_JOBS=$(nccl_jobs) end_to_end -m nccl
}

# install_packed TARGET PACKAGE...: needs neither a network nor a pip in $python.
install_packed() {
  local pips=("$wheels"/pip-*.whl)
  "$python" "${pips[0]}/pip" install --isolated --quiet --no-index --find-links "$wheels" \
    --disable-pip-version-check --no-warn-conflicts --root-user-action=ignore --target "$@"
}

# Installs the wheels of scripts/pack-gpu-tests apart from the Python, which it leaves as it is.
# Sets $python, $hangdog and $runner.
use_packed_wheels() {
  local name site=$cache/gpu-tests
  for name in hangdog pip; do
    compgen -G "$wheels/$name-*.whl" >/dev/null ||
      die "$wheels has no wheel of $name; fill it with scripts/pack-gpu-tests"
  done
  if ! python=$(command -v "${HANGDOG_TEST_PYTHON:-python3}") ||
    ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    die "name a Python 3.10 or later that has torch for CUDA in HANGDOG_TEST_PYTHON"
  fi
  say "Installing the wheels of $wheels in $site"
  rm -rf "$site"
  install_packed "$site/hangdog" hangdog
  install_packed "$site/pytest" "${pytest_packages[@]}"
  hangdog=$site/hangdog/hangdog/bin/hangdog
  # The machine's own plugins may not suit this pytest.
  runner=(env "PYTHONPATH=$site/pytest${PYTHONPATH:+:$PYTHONPATH}" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
    "$python" -m pytest -p xdist.plugin)
}

suite_gpu() {
  local runner markers='(gpu or nccl)' status=0
  if [[ -n $wheels ]]; then
    use_packed_wheels
    markers+=' and not compiles'
    if ! "$python" -c 'import accelerate, lightning, transformers' 2>/dev/null; then
      say "$python lacks Accelerate, Lightning or Transformers, so their tests are left out"
      markers+=' and not frameworks'
    fi
  else
    need_gpu_torch
    ! has_gpu || need_beside_torch gpu-frameworks "${framework_packages[@]}"
    need_end_to_end_tools
    need_nvidia_wheels
    export HANGDOG_NVIDIA_WHEELS=$nvidia
    runner=("$tools/pytest")
  fi
  "$python" -c 'import sys, torch; sys.exit(not torch.version.cuda)' 2>/dev/null ||
    die "$python has no torch for CUDA; name one that has in HANGDOG_TEST_PYTHON"
  if ! has_gpu; then
    export HANGDOG_GPU_DOUBLES=${HANGDOG_GPU_DOUBLES:-$build/tests/doubles/gpu}
    [[ -d $HANGDOG_GPU_DOUBLES ]] ||
      die "nvidia-smi lists no GPU, and $HANGDOG_GPU_DOUBLES has no stand-in; scripts/test builds it"
    say "nvidia-smi lists no GPU, so this runs on the stand-in, without the tests that need kernels"
  fi
  export HANGDOG=$hangdog HANGDOG_TEST_PYTHON=$python
  "${runner[@]}" --verbose --dist=loadfile --numprocesses="$(nccl_jobs)" -m "$markers" \
    "${nccl_tests[@]}" "${pytest_arguments[@]}" || status=$?
  # Alone, since it is timed. Whoever chooses tests does not want it.
  if has_gpu && ((${#pytest_arguments[@]} == 0)); then
    HANGDOG_BENCH_GPU_PYTHON=$python PYTHONPATH=tests/e2e${PYTHONPATH:+:$PYTHONPATH} \
      "$python" tests/bench/bench.py gpu_step
  fi
  return "$status"
}
