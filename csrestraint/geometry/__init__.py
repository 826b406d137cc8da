"""Pure tensor functions of coordinates."""
