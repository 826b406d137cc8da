"""From coordinates to predicted shifts."""
