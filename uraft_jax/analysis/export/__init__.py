"""Export of results to the formats of other programs. Each writer follows the conventions of its reader."""
