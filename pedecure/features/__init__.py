"""From files to a matrix of features, and from a vector back to maps. It knows nothing of phenotypes."""
