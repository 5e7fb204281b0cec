"""Frame readers and result files. Each format's library is imported on first use."""
