"""Features on a standard cortical mesh, from CIFTI, GIFTI and FreeSurfer files."""
