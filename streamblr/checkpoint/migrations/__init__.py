"""All that is known of older format versions."""
