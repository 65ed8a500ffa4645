"""Generated street scenes with exact labels, for the demo, the tests and a little of training."""
