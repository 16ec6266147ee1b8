"""Where the resources of a review come from: a plan file, the cluster, or two revisions of the code."""
