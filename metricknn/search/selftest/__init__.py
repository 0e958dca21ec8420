"""Testing a device's kernels against float64, in a child process, before they are trusted."""
