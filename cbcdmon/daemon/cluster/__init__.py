"""Many machines as one, with Kafka as the coordinator."""
