"""Jobs as processes on this machine: started anew, or forked from a server that has imported their libraries."""
