"""One module per command. Each imports what it needs only when it runs, to keep --help quick."""
