# Builds the files of a release, and tests those very files.
name: Wheels

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
            name: x86_64
            targets: --for x86_64 --for sdist
          - runner: ubuntu-24.04-arm
            name: aarch64
            targets: --for aarch64
    name: Linux ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/in-debian scripts/build-wheel ${{ matrix.targets }}
      - run: sudo --preserve-env=HANGDOG_TEST_IMAGES env "PATH=$PATH" scripts/test --wheels dist wheel docker
        env:
          HANGDOG_TEST_IMAGES: ubuntu:22.04 ubuntu:24.04 rockylinux:8
      - uses: actions/upload-artifact@v6
        with:
          name: release-${{ matrix.name }}
          path: dist/hangdog-*
          if-no-files-found: error

  build-windows:
    name: Build for Windows
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/in-debian scripts/pack-windows-tests
      - uses: actions/upload-artifact@v6
        with:
          name: release-windows
          path: dist/windows-tests/hangdog-*.whl
          if-no-files-found: error
      - uses: actions/upload-artifact@v6
        with:
          name: windows-tests
          path: dist/windows-tests

  windows:
    name: Windows with ${{ matrix.torch }}
    needs: build-windows
    strategy:
      fail-fast: false
      matrix:
        torch: [torch==2.7.1, torch]
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          name: windows-tests
          path: dist/windows-tests
      - run: scripts/test-on-windows dist/windows-tests
        shell: bash
        env:
          HANGDOG_TEST_TORCH: ${{ matrix.torch }}
