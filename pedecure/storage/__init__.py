"""Where rows of features are kept: in memory, on disk, on a cluster, or in the output folder."""
