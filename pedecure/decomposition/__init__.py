"""The mathematics. It knows nothing of files or images.

``matrix`` streams the features, ``reduction`` turns them into the ``gram`` operator, ``terms`` and ``design``
code the variables, ``closed_form`` solves the objective, ``tuning`` picks a penalty, ``methods`` gives
each method's components, and ``estimators`` wraps those for scikit-learn.
"""
