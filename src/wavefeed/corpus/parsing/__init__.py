"""What the formats share: reading manifests and folders, finding splits, and checking what they list."""
