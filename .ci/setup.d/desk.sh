# The console is tested in Chromium, and the dashboard and alert rules against Prometheus.
command -v chromium >/dev/null || apt-get install -y -qq --no-install-recommends chromium fonts-inter
# Unpacked, since installing the package would start its service on every interface.
prometheus_prefix="${XDG_CACHE_HOME:-$HOME/.cache}/cbcdmon/prometheus"
if [ ! -x "$prometheus_prefix/usr/bin/promtool" ]; then
    mkdir -p "$prometheus_prefix"
    (cd "$prometheus_prefix" && apt-get download -qq prometheus && dpkg-deb -x prometheus_*.deb .)
fi
export PATH="$PATH:$prometheus_prefix/usr/bin"
