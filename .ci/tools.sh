# Installs what the checks need, unless it is there already. A tool that cannot be had fails the run.

need_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    local as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}
