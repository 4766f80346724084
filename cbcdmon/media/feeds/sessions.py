"""RTMP and RTSP, with or without TLS, which FFmpeg speaks itself."""

from __future__ import annotations

import ssl
from urllib.parse import quote, urlsplit

import av
from av.container import InputContainer

from cbcdmon.media.demux import DEMUX_OPTIONS
from cbcdmon.media.options import SourceOptions


def open_session(url: str, options: SourceOptions) -> InputContainer:
    parts = urlsplit(url)
    if options.username is not None:
        user = f"{quote(options.username, safe='')}:{quote(options.password or '', safe='')}"
        url = parts._replace(netloc=f"{user}@{parts.netloc.rpartition('@')[2]}").geturl()
    settings = {
        **DEMUX_OPTIONS,
        "protocol_whitelist": "tcp,tls,udp,rtp,rtmp,rtmps",
        "format_whitelist": "flv,live_flv,rtsp,mpegts",
        "rtsp_transport": options.rtsp_transport,
        "buffer_size": str(4 << 20),
        "tls_verify": str(int(options.verify_tls)),
    }
    # The wheel's TLS library does not know where this system keeps its authorities.
    if authorities := options.ca_file or ssl.get_default_verify_paths().cafile:
        settings["ca_file"] = str(authorities)
    return av.open(
        url,
        options=settings,
        timeout=(options.open_timeout_s, options.read_timeout_s),
        metadata_errors="replace",
    )
