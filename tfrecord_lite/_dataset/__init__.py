"""Many files as one dataset: manifests, order, reading, writing and checking."""
