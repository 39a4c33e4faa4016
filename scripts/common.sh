# shellcheck shell=bash
# Sourced by the other scripts. It leaves the shell in the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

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
