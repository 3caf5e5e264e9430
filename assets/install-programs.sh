#!/bin/sh
# Installs those of the named programs that are missing. `cordon doctor --fix`, `npm start` and `npm test` all use it.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }
say() { echo "$*" >&2; }

packages=
for program in "$@"; do
  case $program in
    bwrap) has bwrap || packages="$packages bubblewrap" ;;
    redis-server) has redis-server || has valkey-server || packages="$packages redis-server" ;;
    *) has "$program" || packages="$packages $program" ;;
  esac
done
[ -n "$packages" ] || exit 0

if ! has apt-get; then
  say "Missing:$packages. Install with your package manager, since this system has no apt-get."
  exit 2
fi

as_root=
if [ "$(id -u)" != 0 ]; then
  if [ -t 0 ] && has sudo; then
    as_root=sudo
  elif has sudo && sudo -n true 2>/dev/null; then
    as_root='sudo -n'
  else
    say "Missing:$packages. Run this as root: apt-get install$packages"
    exit 2
  fi
fi

if [ -t 0 ] && [ -t 2 ]; then
  printf 'Missing:%s. Install with %sapt-get? [Y/n] ' "$packages" "${as_root:+sudo }" >&2
  read -r answer || answer=no
  case $answer in
    '' | [Yy] | [Yy][Ee][Ss]) ;;
    *) say "Nothing was installed. To do it yourself: ${as_root:+sudo }apt-get install$packages"; exit 2 ;;
  esac
fi

say "Installing$packages with apt-get."
# One unreachable source fails the update, though the packages may well come from another.
$as_root apt-get update -qq >&2 </dev/null || true
if ! $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages >/dev/null </dev/null; then
  say "apt-get could not install$packages. Fix what it names above, then try again."
  exit 2
fi
case $packages in
  *redis-server*) [ ! -d /run/systemd/system ] ||
    say "The package also starts a Redis service, which Cordon does not use. To stop it: sudo systemctl disable --now redis-server" ;;
esac
