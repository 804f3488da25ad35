# shellcheck shell=bash
# shellcheck disable=SC2154 # `tools` comes from lib.sh and `scratch` from setup.
# The ways in which scripts/setup can get a program. Each fails if this machine lacks it.

# Installs Debian packages system-wide. Not for servers: their packages start a service.
apt_install() {
    have apt-get || return 1
    local sudo=()
    if [ "$(id -u)" != 0 ]; then
        have sudo || return 1
        say "Installing $* needs sudo"
        if [ -t 0 ]; then sudo -v; else sudo -n true; fi || return 1
        sudo=(sudo)
    fi
    local apt=(${sudo[@]+"${sudo[@]}"} env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    say "Installing $* with apt"
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# Runs apt-get with package lists and a cache of its own, which needs no root.
private_apt() {
    local state=$1
    shift
    local apt=(apt-get -qq -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)"
        -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state")
    [ ! -f "$state/sources.list" ] ||
        apt+=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-)
    if [ ! -d "$state/lists" ]; then
        mkdir -p "$state/lists/partial" "$state/archives/partial"
        "${apt[@]}" update >&2 || true
    fi
    "${apt[@]}" "$@"
}

# apt_unpack NAME PACKAGE...: unpacks Debian packages, and those of their dependencies that the
# machine lacks, into $tools/NAME/root. No root is needed and no service is started.
apt_unpack() {
    have apt-get || return 1
    local into=$tools/$1/root package link target
    shift
    say "Unpacking $* from apt into $into"
    rm -f "$scratch"/apt/archives/*.deb
    private_apt "$scratch/apt" install -y --download-only --reinstall --no-install-recommends "$@" ||
        return 1
    rm -rf "$into" && mkdir -p "$into" || return 1
    for package in "$scratch"/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$into" || return 1
    done
    find "$into" -type l -lname '/*' | while read -r link; do
        target=$into$(readlink "$link")
        [ ! -e "$target" ] || ln -sfn "$target" "$link"
    done
}

# wrap NAME PROGRAM...: puts unpacked programs in $tools/NAME/bin, with their libraries.
wrap() {
    local name=$1 into=$tools/$1/root program libraries wrapper
    shift
    libraries=$(printf '%s:' "$into"/usr/lib/*-linux-*{,/pulseaudio} "$into"/lib/*-linux-*)$into/usr/lib
    mkdir -p "$tools/$name/bin"
    for program; do
        # A package that the machine already has was not unpacked.
        [ -e "$program" ] || program=${program#"$into"}
        wrapper=$tools/$name/bin/${program##*/}
        printf '#!/bin/bash\nexport LD_LIBRARY_PATH=%q\nexec %q "$@"\n' \
            "$libraries" "$program" >"$wrapper"
        chmod +x "$wrapper"
    done
}

brew_install() {
    have brew || return 1
    say "Installing $* with Homebrew"
    brew install "$@" >&2
}

# conda_install NAME PACKAGE...
conda_install() {
    local into=$tools/$1 conda
    shift
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    say "Installing $* from conda-forge into $into"
    rm -rf "$into"
    "$conda" create --yes --quiet --prefix "$into" --override-channels -c conda-forge "$@" >&2
}

# Debian 12's PgBouncer predates prepared statements, so this builds Debian 13's source.
build_pgbouncer() {
    local keyring=/usr/share/keyrings/debian-archive-keyring.gpg work=$scratch/pgbouncer mirror
    local event=$scratch/libevent/root/usr
    [ -f "$keyring" ] || return 1
    have make || apt_install make || return 1
    tools=$scratch apt_unpack libevent libevent-dev || return 1
    # shellcheck disable=SC2016 # The placeholder is apt's.
    mirror=$(private_apt "$scratch/apt" indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    say "Building PgBouncer from Debian's source into $tools/pgbouncer"
    mkdir -p "$work" "$tools/pgbouncer/bin"
    echo "deb-src [signed-by=$keyring] $mirror trixie main" >"$work/sources.list"
    (
        cd "$work" &&
            private_apt "$work" source --download-only pgbouncer &&
            tar -xf pgbouncer_*.orig.tar.* --strip-components=1 &&
            ./configure --without-openssl --without-cares CFLAGS=-O1 \
                LIBEVENT_CFLAGS="-I$event/include $(printf -- '-I%s ' "$event"/include/*-linux-*)" \
                LIBEVENT_LIBS="$(echo "$event"/lib/*/libevent.a)" &&
            make pgbouncer &&
            cp pgbouncer "$tools/pgbouncer/bin/"
    ) >"$work/log" 2>&1 || { tail -20 "$work/log" >&2; return 1; }
}
