"""Files, pipes, serial ports and MQTT, and each one's place: bytes in, lines or messages out."""
