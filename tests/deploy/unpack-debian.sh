#!/bin/sh
# Unpacks HAProxy and promtool, which conda-forge lacks, from Debian's packages into FOLDER/bin.
# Installing them would start two servers.
set -eu
mkdir -p "$1"
cd "$1"
if test "$(id -u)" = 0; then apt-get -qq update; fi
packages=$(apt-get --simulate install --reinstall --no-install-recommends haproxy prometheus | awk '/^Inst/ {print $2}')
apt-get -qq -o APT::Sandbox::User="$(id -un)" download $packages
for package in *.deb; do
    dpkg-deb --extract "$package" .
    rm "$package"
done
mkdir -p bin
ln -sf ../usr/bin/promtool bin/promtool
cat > bin/haproxy <<'SCRIPT'
#!/bin/sh
root=$(dirname "$0")/..
LD_LIBRARY_PATH="$root/usr/lib/$(uname -m)-linux-gnu" exec "$root/usr/sbin/haproxy" "$@"
SCRIPT
chmod +x bin/haproxy
