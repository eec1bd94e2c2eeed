#!/usr/bin/env bash
# Installs what is missing, on Debian or Ubuntu, and says what it installs.
#
#   tools/setup.sh          what weir needs to build
#   tools/setup.sh test     and what its tests need, with their Python packages in build/venv
#   tools/setup.sh lint     and the formatters, analysers, Keras, PyTorch, Open MPI and Slurm too
#   tools/setup.sh fuzz     what weir needs to build, and clang with libFuzzer
#   tools/setup.sh demo     what weir needs to build, and Fashion-MNIST if it can be had
#
# No system package is installed in the environment of environment.yml, or with WEIR_NO_APT=1,
# which is for libraries that come from elsewhere, such as a cluster's modules.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(gcc g++ cmake ninja-build pkg-config libhdf5-dev libzstd-dev libxxhash-dev libzip-dev
    libjansson-dev libfast-float-dev libdnnl-dev zlib1g-dev libutf8proc-dev
    libjpeg-dev libpng-dev libtiff-dev libgif-dev libwebp-dev libexif-dev libheif-dev libarchive-dev
    liblzf-dev)
test_packages=(libcmocka-dev hdf5-tools python3 python3-dev python3-venv strace time)
lint_packages=(clang-format clang-tidy git groff-base jq libomp-dev shellcheck zsh)
fuzz_packages=(clang libclang-rt-dev libomp-dev libcmocka-dev)
cluster_packages=(libopenmpi-dev openmpi-bin munge slurmctld slurmd slurm-client)

say() { echo "setup: $*" >&2; }

suggest_conda() {
    say "without root, conda-forge has all that weir needs:"
    say "    conda env create -f environment.yml && conda activate weir"
}

libraries_come_from_elsewhere() {
    [[ -n ${WEIR_NO_APT:-} || (-n ${CONDA_PREFIX:-} && -d $CONDA_PREFIX/include/fast_float) ]]
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status} ' "$1" 2>/dev/null) =~ ^installed ]]; }

# On a shared machine a refused password is reported, so only administrators are asked for one.
can_be_root() {
    ((EUID == 0)) && return
    command -v sudo >/dev/null || return
    sudo -n true 2>/dev/null || [[ -t 0 && " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]]
}

apt_get() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -y -o DPkg::Lock::Timeout=120 -o Dpkg::Use-Pty=0 "$@" >&2
}

install_missing() {
    local package missing=()
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]} > 0)) || return 0
    if ! can_be_root; then
        say "these packages are missing, and installing them needs root: ${missing[*]}"
        return 1
    fi
    say "installing ${missing[*]}"
    apt_get update || say "some package lists could not be refreshed"
    apt_get install --no-install-recommends "${missing[@]}"
}

# Each file of requirements is installed once, and again when it changes.
install_python_packages() {
    local file stamp
    if ! build/venv/bin/python -m pip --version &>/dev/null; then
        python3 -m venv --clear build/venv
    fi
    for file; do
        stamp=build/venv/${file//\//-}
        cmp -s "$file" "$stamp" && continue
        say "installing $file into build/venv"
        build/venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r "$file"
        cp "$file" "$stamp"
    done
}

packages=("${build_packages[@]}")
requirements=()
case ${1:-} in
"" | demo) ;;
test)
    packages+=("${test_packages[@]}")
    requirements=(tests/requirements.txt)
    ;;
lint)
    packages+=("${test_packages[@]}" "${lint_packages[@]}" "${cluster_packages[@]}")
    requirements=(tests/requirements.txt .ci/requirements.txt)
    ;;
fuzz) packages+=("${fuzz_packages[@]}") ;;
*)
    echo "usage: tools/setup.sh [test|lint|fuzz|demo]" >&2
    exit 2
    ;;
esac

if libraries_come_from_elsewhere; then
    :
elif ! command -v apt-get >/dev/null; then
    say "this is not Debian or Ubuntu; install the equivalents of: ${packages[*]}"
    say "and then set WEIR_NO_APT=1"
    suggest_conda
    exit 1
elif ! install_missing "${packages[@]}"; then
    suggest_conda
    exit 1
elif [[ ${1:-} == demo ]]; then
    install_missing dataset-fashion-mnist || say "carrying on without Fashion-MNIST"
fi
((${#requirements[@]} == 0)) || install_python_packages "${requirements[@]}"
