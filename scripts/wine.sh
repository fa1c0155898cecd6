# shellcheck shell=bash
# Sets up Wine for the tests of the Windows build. Source scripts/common.sh first.
# shellcheck disable=SC2154 # It sets $cache.

# Exports what `wine` needs, and starts a server that stays a while after its last program.
need_wine() {
  need_packages wine wine64
  # No offers to install Mono and Gecko. Wine's own ucrtbase lacks functions that NumPy calls.
  export WINEPREFIX=$cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;ucrtbase=n,b'
  # Wine reads file names and arguments in the locale's encoding.
  export LC_ALL=C.UTF-8
  if [[ ! -e $WINEPREFIX.ready ]]; then
    say "Setting up Wine in $WINEPREFIX"
    {
      wineboot --init
      wine winecfg -v win10
      # Or a crash would start a debugger inside the job, and wait for it.
      wine reg add 'HKLM\Software\Microsoft\Windows NT\CurrentVersion\AeDebug' /v Debugger /d '' /f
    } &>"$WINEPREFIX.log" </dev/null || die "cannot set up Wine; see $WINEPREFIX.log"
    touch "$WINEPREFIX.ready"
  fi
  # The first program starts Wine's services, which would hold its output open after it had gone.
  wineserver -p600 &>/dev/null </dev/null || true
  wine cmd /c exit &>/dev/null </dev/null
}
