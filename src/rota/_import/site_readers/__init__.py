"""A reader for each format of a site's accounts, nodes, topology and faults."""
