"""The mathematics. It knows nothing of files or images.

``matrix`` streams the features, and ``reduction`` turns them into the ``gram`` operator. ``terms``,
``design``, ``curves`` and ``basis`` code the variables. ``closed_form`` solves the published objective, and
``tuning`` picks its penalty. ``ridge`` and ``cross_fit`` make the whitened fit. ``methods`` gives each
method's components, and ``estimators`` wraps those for scikit-learn.
"""
