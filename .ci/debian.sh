# Sourced by the scripts of this folder.

install_debian_packages() { # does nothing on a system without apt
  local apt=(apt-get -qq)
  command -v apt-get >/dev/null || return 0
  dpkg -s "$@" >/dev/null 2>&1 && return 0
  [ "$EUID" -eq 0 ] || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends "$@"
}
