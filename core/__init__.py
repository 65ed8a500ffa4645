"""Cameras, boxes, results and file formats: what every other part shares."""
