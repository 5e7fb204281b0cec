"""Everything that runs on the device, from integer frames to flagged vectors."""
