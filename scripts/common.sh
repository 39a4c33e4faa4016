# shellcheck shell=bash
# Sourced by the other scripts. It leaves the shell in the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly MICROMAMBA_RELEASE=2.9.0-0
tools=${XDG_CACHE_HOME:-$HOME/.cache}/raftmq/tools
# A rustup that set-up has just installed is not on the caller's PATH yet.
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

have() { command -v "$1" >/dev/null; }

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# Installs whichever of these Debian packages are missing.
apt_install() {
    local package missing=() as_root=(env)
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    if ((EUID != 0)); then
        have sudo || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo env)
    fi
    say "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Installs a requirements file into the tools' Python environment, unless that is done already.
# More arguments go to pip.
pip_install() {
    local requirements=$1 installed=$tools/venv/installed-${1//\//-}
    if cmp -s "$requirements" "$installed" && [[ -x $tools/venv/bin/python ]]; then return; fi
    say "Installing $requirements"
    [[ -x $tools/venv/bin/python && -x $tools/venv/bin/pip ]] || python3 -m venv --clear "$tools/venv"
    "$tools/venv/bin/pip" install --quiet --disable-pip-version-check \
        -r "$requirements" "${@:2}" &&
        cp "$requirements" "$installed"
}

download() { curl --proto '=https' --tlsv1.2 --fail --silent --show-error --location "$@"; }

# Prints where micromamba is, after downloading it if need be.
find_micromamba() {
    local platform binary=${tools%/*}/micromamba-$MICROMAMBA_RELEASE
    if command -v micromamba; then return; fi
    if [[ ! -x $binary ]]; then
        case $(uname -sm) in
        "Linux x86_64") platform=linux-64 ;;
        "Linux aarch64") platform=linux-aarch64 ;;
        "Darwin x86_64") platform=osx-64 ;;
        "Darwin arm64") platform=osx-arm64 ;;
        *) return 1 ;;
        esac
        say "Downloading micromamba"
        download --create-dirs --output "$binary.part" \
            "https://github.com/mamba-org/micromamba-releases/releases/download/$MICROMAMBA_RELEASE/micromamba-$platform" ||
            return
        chmod +x "$binary.part" && mv "$binary.part" "$binary"
    fi
    echo "$binary"
}

has_conda_package() { compgen -G "${3:-$tools}/conda-meta/$1-$2[.-]*.json" >/dev/null; }

# Installs a package at a version, into the tools or into the directory given third.
conda_install() {
    local name=$1 version=$2 prefix=${3:-$tools} micromamba
    if has_conda_package "$name" "$version" "$prefix"; then return; fi
    micromamba=$(find_micromamba) || return
    say "Installing $name $version from conda-forge"
    # This makes the directory an environment, whatever else it holds already.
    mkdir -p "$prefix/conda-meta" && touch "$prefix/conda-meta/history"
    "$micromamba" install --yes --quiet --prefix "$prefix" \
        --override-channels --channel conda-forge "$name=$version"
}
