"""KITTI's object benchmark files. Its conventions go no further than this package and its AP."""
