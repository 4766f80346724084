# Apache Kafka needs Java and Maven; the unit file is checked with systemd's own tool.
command -v mvn >/dev/null || apt-get install -y --no-install-recommends maven default-jdk-headless
command -v systemd-analyze >/dev/null || apt-get install -y --no-install-recommends systemd
