"""From a sequence of scored frames with poses to things on a map."""
