"""The fitted model that a .bandfold file stores: a graph of steps, its bands and its legend."""
