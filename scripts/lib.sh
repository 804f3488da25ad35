# shellcheck shell=bash
# Shared by the scripts in this folder.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# src/embedded/locate.rs looks for programs in the same place.
if [ "$(id -u)" = 0 ]; then
    tools=/var/lib/stocklock/tools
else
    tools=${XDG_DATA_HOME:-$HOME/.local/share}/stocklock/tools
fi
PATH=$(printf '%s:' "$tools"/{node,chromium,shellcheck,jq,curl,openssl}/bin)$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
show() { say "$*"; "$@"; }

# Replaces this shell with a release build of the command, in the caller's folder.
exec_stocklock() {
    have cargo || fail "Rust is not installed. Get it from https://rustup.rs"
    exec cargo run --release --locked --manifest-path "$root/Cargo.toml" --bin stocklock -- "$@"
}

# Needs the checkout as the current folder.
install_node_modules() {
    [ node_modules/.package-lock.json -nt package-lock.json ] ||
        show npm ci --ignore-scripts --no-audit --no-fund
}
