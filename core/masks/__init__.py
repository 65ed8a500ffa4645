"""Label sets, panoptic maps, and the formats of data sets that have masks."""
