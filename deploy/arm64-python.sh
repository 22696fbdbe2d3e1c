#!/usr/bin/env bash
# Usage: arm64-python.sh FOLDER
# Unpacks the ARM64 Python of this machine's Debian into a new FOLDER, to run as FOLDER/usr/bin/python.
# It needs qemu-user-static, but neither root nor binfmt.
set -euo pipefail

qemu=$(command -v qemu-aarch64-static) || { echo "Install qemu-user-static." >&2; exit 1; }
mkdir "$1"
root=$(realpath "$1")

apt=$(mktemp --directory)
trap 'rm -r "$apt"' EXIT
mkdir -p "$apt"/{lists,archives}/partial
touch "$apt/status"
apt_get=(
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State="$apt" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt" -o Debug::NoLocking=true
)
"${apt_get[@]}" update
"${apt_get[@]}" install --download-only --no-install-recommends python3 libstdc++6 libgomp1
for package in "$apt"/archives/*.deb; do
  dpkg-deb --extract "$package" "$root"
done
[[ -e $root/lib ]] || ln -s usr/lib "$root/lib"

# qemu looks for each file under $root first. onnxruntime crashes on the cpuinfo of an x86 machine.
mkdir -p "$root/proc"
for ((core = 0; core < $(nproc --all); core++)); do
  cat <<END
processor	: $core
Features	: fp asimd evtstrm crc32 cpuid
CPU implementer	: 0x41
CPU architecture: 8
CPU variant	: 0x0
CPU part	: 0xd08
CPU revision	: 3

END
done > "$root/proc/cpuinfo"

# With -0, sys.executable is this script or a link to it, so child processes and virtual environments work.
cat > "$root/usr/bin/python" <<END
#!/bin/sh
exec "$qemu" -cpu cortex-a72 -L "$root" -0 "\$0" "$root/usr/bin/python3" "\$@"
END
chmod +x "$root/usr/bin/python"
# Debian compiles these as it installs them.
"$root/usr/bin/python" -m compileall -q -j 0 "$root"/usr/lib/python3.*
