"""Many short tasks inside one allocation, through a tree of managers. It needs no server."""
