# shellcheck shell=bash
# Sourced by the other scripts. Each function installs or builds only what is missing.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export PATH="$PWD/build/venv/bin:$PATH"
export CCACHE_DEPEND=1 # Or a miss would run the preprocessor twice.
unset PYTHONDONTWRITEBYTECODE # Or each of the tests' thousands of processes would compile its imports again.

need_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so it needs its own counterparts of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed" ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}" >/dev/null
}

# need_requirements FILE
need_requirements() {
  local installed
  installed="build/venv/$(basename "$1")"
  cmp -s "$1" "$installed" && return
  echo "Installing $1 into build/venv"
  [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
  build/venv/bin/pip install --quiet --no-compile -r "$1"
  cp "$1" "$installed"
}

need_toolchain() {
  need_packages python3 python3-venv || return
  need_requirements scripts/requirements-build.txt &
  need_packages g++ binutils ccache cmake git make pkg-config libcli11-dev libfmt-dev libgtest-dev libspdlog-dev \
    libdw-dev libunwind-dev libxxhash-dev nlohmann-json3-dev || return
  wait $! || return
  hash -r # Or the shell would go on using a python3 that it ran before there was build/venv.
}

# For the tests, the benchmarks and the wheel.
need_python_packages() { need_requirements scripts/requirements.txt; }

need_linters() {
  need_packages clang-22 clang-format-19 clang-tidy-22 shellcheck && need_requirements scripts/requirements-lint.txt
}

need_cross_toolchain() { need_packages g++-aarch64-linux-gnu qemu-user; }

# need_warp VERSION [PACKAGE...]: a folder with that version of Warp, and any packages to go beside it.
need_warp() {
  local folder="${TEST_WARP:-build/warp}/$1" package
  for package in "warp-lang==$1" "${@:2}"; do
    local name="${package//-/_}"
    [[ -d "$folder/${name/==/-}.dist-info" ]] && continue
    echo "Installing $package into $folder"
    build/venv/bin/pip install --quiet --no-deps --no-compile --target "$folder" "$package" 2>&1 |
      sed '/already exists/d'
  done
}

need_every_warp() {
  need_warp 1.20.1 newton==1.9.0
  need_warp 1.18.0 newton==1.8.0
  need_warp 1.19.0
  need_warp 1.17.0
}

# For the test of the pager's CTE store, which is skipped where there is no wheel.
need_iowarp() {
  [[ -d build/iowarp ]] && return
  echo "Installing iowarp-core into build/iowarp"
  build/venv/bin/pip install --quiet --no-deps --no-compile --only-binary :all: --target build/iowarp \
    iowarp-core==2.3.2 || echo "iowarp-core is not to be had; its test will be skipped."
}

# configure FOLDER [MESON OPTION...]
configure() {
  [[ -f "$1/build.ninja" ]] && return
  meson setup "$@" >/dev/null || { cat "$1/meson-logs/meson-log.txt" && return 1; }
}

# compile FOLDER [TARGET...]: shows its progress on a terminal.
compile() {
  local quiet=()
  [[ -t 1 ]] || quiet=(--quiet)
  echo "Building in $1"
  ninja "${quiet[@]}" -C "$@"
}

# build FOLDER [MESON OPTION...]
build() { configure "$@" && compile "$1"; }

# The shim, and the programs that test it under qemu.
build_aarch64() {
  need_cross_toolchain && configure build/aarch64 --cross-file packaging/aarch64.ini && compile build/aarch64 emulated
}

# After `build build`, whose objects it takes from ccache, and whose products tell whether it is out of date.
build_wheel() {
  local wheels=(build/wheel/*.whl)
  local inputs=(build/{vramguard,libvramguard.so,cuda/sim,build.ninja} packaging pyproject.toml python README.md)
  [[ -f ${wheels[0]} && -z $(find "${inputs[@]}" -type f ! -name '*.pyc' -newer "${wheels[0]}") ]] && return
  echo "Building in build/wheel"
  rm -rf build/wheel
  python3 -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir build/wheel .
}

has_gpu() { python3 tests/support/machine.py; }

# is_prebuilt "$@": reads a script's arguments, of which --prebuilt is the only one.
is_prebuilt() {
  if (($# > 1)) || [[ $# == 1 && $1 != --prebuilt ]]; then
    echo "usage: $0 [--prebuilt]" >&2
    exit 2
  fi
  (($#)) || return 1
  [[ -x build/vramguard ]] && return
  echo "--prebuilt needs a build in $PWD/build" >&2
  exit 2
}

# run_tests NAME [PYTEST OPTION...]: leaves its results where scripts/tally.py adds them up.
run_tests() {
  python3 -m pytest -q -o junit_family=xunit1 --junitxml "build/results/$1.xml" "${@:2}"
}
