#!/bin/bash
# Makes this copy of Cordon ready on a Debian or Ubuntu CI runner: its packages, its build, Redis and the sandbox.
set -euo pipefail
cd "$(dirname "$0")/../.."

# An npm script, since set-up.mjs installs with the npm that started it.
npm run --silent prestart </dev/null

# Ubuntu gives user namespaces only to programs that have an AppArmor profile. This one is for bubblewrap alone.
restricted=$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null || true)
if [ "$restricted" = 1 ] && [ "$(id -u)" != 0 ] && ! bwrap --unshare-all --ro-bind / / true 2>/dev/null; then
  echo "abi <abi/4.0>, profile bwrap $(command -v bwrap) flags=(unconfined) { userns, }" |
    sudo -n apparmor_parser --replace ||
    echo "bubblewrap could not be given an AppArmor profile. Cordon will say what else can be done." >&2
fi
