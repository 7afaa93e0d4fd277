# shellcheck shell=bash
# Sourced by the other scripts: creates the conda environments and the build if missing or stale.
# Everything here writes to stderr, so that stdout carries only the caller's results.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
build_root=$root/build
env_dir=$build_root/env
build_dir=$build_root/release
python_dir=$build_root/python
# The compiler's target prefix makes CMake use the environment's binutils, which the system may lack.
cxx=$HOSTTYPE-conda-linux-gnu-g++

fail() {
  echo "dgm: $*" >&2
  exit 1
}

# ensure_environment SPEC.yml DIRECTORY
ensure_environment() {
  local spec=$1 prefix=$2 client
  cmp -s "$spec" "$prefix/.spec" && return
  client=$(type -P micromamba mamba conda | head -n 1) || true
  client=${client:-${MAMBA_EXE:-${CONDA_EXE:-}}}
  [[ -n $client ]] || fail "a conda client is needed: install micromamba, mamba or conda." \
    "To use your own LibTorch instead, see docs/building.md."
  echo "dgm: installing ${spec#"$root"/} into $prefix" >&2
  # Environments are not relocatable, so keep the old one as a backup until the new one is complete.
  if [[ -e $prefix/.spec ]]; then rm -rf "$prefix.old" && mv "$prefix" "$prefix.old"; fi
  rm -rf "$prefix"
  if ! "$client" env create --yes --quiet --prefix "$prefix" --file "$spec" >&2 </dev/null; then
    rm -rf "$prefix"
    if [[ -e $prefix.old ]]; then mv "$prefix.old" "$prefix"; fi
    fail "could not create the environment of $spec"
  fi
  cp "$spec" "$prefix/.spec"
  rm -rf "$prefix.old"
}

# Installs nvcc, and exports the paths of the CUDA toolkit and of the older GCC that nvcc requires.
ensure_nvcc() {
  local prefix=$build_root/nvcc
  ensure_environment "$root/environment-nvcc.yml" "$prefix"
  export CUDACXX=$prefix/bin/nvcc CUDAHOSTCXX=$prefix/bin/$cxx CUDAToolkit_ROOT=$prefix
  export CUDA_PATH=$prefix CUDA_INC_PATH=$prefix/targets/$HOSTTYPE-linux
}

# Prints cpu or cuda: DGM_DEVICE if it is set, or else cuda where the NVIDIA driver supports CUDA 13.
select_device() {
  local min_driver=580 driver
  case ${DGM_DEVICE:-} in
    cpu | cuda) echo "$DGM_DEVICE" && return ;;
    ?*) fail "DGM_DEVICE must be cpu or cuda, but is '$DGM_DEVICE'" ;;
  esac
  driver=$(PATH=$PATH:/usr/lib/wsl/lib nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=
  if [[ ! $driver =~ ^([0-9]+)\. ]]; then
    echo cpu
  elif ((BASH_REMATCH[1] >= min_driver)); then
    echo cuda
  else
    echo "dgm: NVIDIA driver ${BASH_REMATCH[1]} is older than the $min_driver that CUDA 13 needs, so this is the CPU" \
      "build; set DGM_DEVICE=cpu or DGM_DEVICE=cuda to choose" >&2
    echo cpu
  fi
}

ensure_build_environment() {
  local spec=$root/environment.yml device
  device=$(select_device) || exit
  if [[ $device == cuda ]]; then
    spec=$root/environment-cuda.yml
    ensure_nvcc
  fi
  cmp -s "$spec" "$env_dir/.spec" && return
  ensure_environment "$spec" "$env_dir"
  rm -rf "$build_dir"
}

# Prints the parallel job count. Each compiler process that includes LibTorch uses about 2 GB.
get_job_count() {
  local cores max_jobs_by_memory
  cores=$(nproc)
  max_jobs_by_memory=$(($(getconf _PHYS_PAGES) * $(getconf PAGE_SIZE) / 2000000000))
  echo $((max_jobs_by_memory < 1 ? 1 : max_jobs_by_memory < cores ? max_jobs_by_memory : cores))
}

# ensure_built TARGET. DGM_CMAKE_ARGS adds options to the first configuration. The target `all` includes the Python
# package, for the interpreter in $python_dir.
ensure_built() {
  local target=$1 stamp=$build_dir/.built-$1
  local inputs=("$root"/{CMakeLists.txt,environment*.yml,benchmarks,cmake,examples,include,models,python,src,tests})
  local spec=$env_dir/.spec
  case ${DGM_DEVICE:-} in
    cpu) spec=$root/environment.yml ;;
    cuda) spec=$root/environment-cuda.yml ;;
  esac
  [[ -e $stamp && -x $build_dir/dgm && -z $(find "${inputs[@]}" -newer "$stamp" -print -quit) ]] &&
    cmp -s "$spec" "$env_dir/.spec" && return
  mkdir -p "$build_root"
  (
    flock 9
    ensure_build_environment
    export PATH=$env_dir/bin:$PATH
    if [[ ! -e $build_dir/build.ninja ]]; then
      read -ra extra <<<"${DGM_CMAKE_ARGS:-}"
      cmake -S "$root" -B "$build_dir" -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$env_dir" \
        -DCMAKE_CXX_COMPILER="$env_dir/bin/$cxx" "${extra[@]}" ||
        fail "CMake could not configure the build"
    fi
    if [[ $target == all ]]; then
      ensure_environment "$root/examples/environment.yml" "$python_dir"
      cmake "$build_dir" --log-level=WARNING -DDGM_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python_dir/bin/python" ||
        fail "CMake could not configure the Python package"
    fi
    # The stamp has the build's start time, so that edits during the build trigger a rebuild.
    touch "$stamp.started"
    cmake --build "$build_dir" --parallel "$(get_job_count)" --target dgm_cli "$target" || fail "the build failed"
    mv "$stamp.started" "$stamp"
  ) 9>"$build_root/.lock" >&2 </dev/null
}
