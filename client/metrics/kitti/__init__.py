"""KITTI's average precision, and what explains it."""
