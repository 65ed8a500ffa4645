"""nuScenes: its tables, its camera frames and its submission file."""
