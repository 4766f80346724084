# The real servers and tools that the feed tests read from.
apt-get install -y -qq --no-install-recommends srt-tools iproute2 util-linux
mediamtx_prefix="${XDG_CACHE_HOME:-$HOME/.cache}/cbcdmon/mediamtx"
if [ ! -x "$mediamtx_prefix/bin/mediamtx" ]; then
    micromamba create -y -q -p "$mediamtx_prefix" -c conda-forge mediamtx
fi
