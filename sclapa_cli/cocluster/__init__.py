"""coupleCoC+: co-clustering of a target data set, helped by a source and by unlinked features."""
