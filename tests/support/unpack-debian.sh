#!/bin/sh
# unpack-debian.sh FOLDER PACKAGE...: unpacks programs that conda-forge lacks from Debian's packages into FOLDER/bin.
# Installing them would start their servers.
set -eu
mkdir -p "$1"
cd "$1"
shift
if test "$(id -u)" = 0; then apt-get -qq update; fi
packages=$(apt-get --simulate install --reinstall --no-install-recommends "$@" | awk '/^Inst/ {print $2}')
apt-get -qq -o APT::Sandbox::User="$(id -un)" download $packages
for package in *.deb; do
    dpkg-deb --extract "$package" .
    rm "$package"
done
mkdir -p bin
for program in usr/bin/promtool usr/sbin/haproxy usr/sbin/pgbouncer; do
    test -e "$program" || continue
    rm -f "bin/${program##*/}"
    cat > "bin/${program##*/}" <<SCRIPT
#!/bin/sh
root=\$(dirname "\$0")/..
LD_LIBRARY_PATH="\$root/usr/lib/\$(uname -m)-linux-gnu" exec "\$root/$program" "\$@"
SCRIPT
    chmod +x "bin/${program##*/}"
done
