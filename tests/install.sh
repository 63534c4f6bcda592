# shellcheck shell=bash
# Sourced by tests/setup and benches/run. Each function is quick when all is there.

# install_debian PACKAGE...
install_debian() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    local apt=("${as_root[@]}" apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
    # Debian starts a server that it installs. Tests and benchmarks run their own, on loopback.
    local -A services=([openssh-server]=ssh [ser2net]=ser2net [frr]=frr [conserver-server]=conserver-server)
    for package in "${missing[@]}"; do
        if [[ -d /run/systemd/system && -v services[$package] ]]; then
            "${as_root[@]}" systemctl disable --now "${services[$package]}"
        fi
    done
}

# install_python FOLDER REQUIREMENTS...
install_python() {
    local folder=$1 stamp
    shift
    # A virtual environment holds its own path, so one that was copied or moved is made again.
    stamp=$(pwd -P && python3 -V && cat "$@")
    if [[ $stamp != "$(cat "$folder/stamp" 2>/dev/null)" ]]; then
        python3 -m venv --clear "$folder"
        "$folder/bin/pip" install --quiet "${@/#/--requirement=}"
        echo "$stamp" >"$folder/stamp"
    fi
}
