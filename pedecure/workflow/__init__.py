"""The order of steps. ``run`` is where every interface arrives."""
