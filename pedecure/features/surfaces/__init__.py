"""Features on a standard cortical mesh, from CIFTI dscalar files and GIFTI hemisphere pairs."""
