"""What a reading is, before any model sees it: its time, its glitches, its kind and its unit."""
