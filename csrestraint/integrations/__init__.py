"""The restraint inside other programs."""
