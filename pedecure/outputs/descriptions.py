"""What each output and each of its columns means, for the sidecars."""

MAPS = {
    "loadings": "Weights of unit length. A score is the sum of (feature − mean) / scale times the "
    "weight, with the model file's mean and scale; an adjusted score then loses the nuisance terms' "
    "effects. A weight may serve only to cancel nuisance; interpret the pattern.",
    "pattern": "Each centred, scaled feature's slope on the in-sample score (Haufe et al. 2014), "
    "with the nuisance terms held fixed. Descriptive.",
    "statmap": "A result of regressing each feature on the outcome and the nuisance terms.",
    "stability": "Each weight's mean over subsamples, divided by its standard error. It is not a "
    "corrected test.",
    "topshare": "The share of the resampling study's replicates in which the feature was among the 5% of "
    "PC1's loadings of greatest magnitude.",
    "mask": "The voxels that were analysed.",
}
TABLES = {
    "scores": "Component scores.",
    "associations": "Correlations of each method's components with the variables.",
    "prediction": "Prediction of each variable from each method's PC1 or ADJ1, and from two baselines. Any "
    "regression is cross-validated.",
    "addedvalue": "Cross-validated prediction of each outcome from the nuisance terms, without and with each "
    "score. The value is the difference.",
    "calibration": "Errors of the predicted values or probabilities in the scores table.",
    "leakage": "Dependence on each nuisance term, with a 95% interval for the fitted model "
    "in more people from the same population. 'all nuisance' is their joint figure.",
    "bysite": "Each site's size and result. In training, the fit behind it saw nobody of that site.",
    "sitescores": "Scores from fits that saw nobody of the scored participant's site.",
    "cohort": "How this cohort differs from the model's training sample.",
    "sitesheldout": "Correlations of scores from fits that saw nobody of the scored participant's site.",
    "strongest": "The regions or clusters where each outcome component's pattern is strongest.",
    "effects": "The regression of each feature on the outcome and the nuisance terms.",
    "clusters": "The clusters that survive correction, with a row for each peak. No rows if none does.",
    "exclusions": "Participants who were left out.",
    "droppedfeatures": "Features that were left out.",
    "checks": "What screening found in each included participant.",
    "tuning": "The criterion at each candidate, in the fit on all participants.",
    "studycorrelations": "The resampling study: partial correlations in each replicate.",
    "studyconfounding": "The resampling study: the correlation of the outcome with each nuisance term.",
    "studyauc": "The resampling study: the AUC of PC1 and ADJ1 for the outcome in each test sample.",
}
COLUMNS = {
    "source_id": "The id as the input spells it.",
    "fold": "The fold in which this participant was held out.",
    "sample": "heldout: pooled over folds. insample: fitted to these very rows, and no evidence. applied: a "
    "saved model on new data. train, test: the resampling study's samples.",
    "partial_r": "With an outcome: the correlation given the wide nuisance basis, and not given other "
    "outcomes. With a nuisance term: the dependence, line and curve together, given the outcomes and the "
    "other terms. For a term of several columns, the adjusted partial R.",
    "marginal_r": "Correlation with this variable alone. For a term of several columns, the adjusted R.",
    "p": "heldout: the one-sided test described under Test; a component's is for all outcomes together. "
    "applied: a two-sided studentised test. n/a where no valid test was made.",
    "at_most": "The greatest size of dependence that the interval allows.",
    "resolution": "What at_most would be if no dependence at all were seen: the least that this sample can "
    "show.",
    "expected": "The size of dependence to expect in new people, the fit's own sampling error included.",
    "leaks": "Whether a dependence, straight or curved, is shown.",
    "spread_ratio": "The score's greatest spread in a level or a third of the term, over its least. n/a "
    "unless that is above 1.5 and beyond chance.",
    "metric": "auc (averaged over levels if there are more than two), r2, r (a plain correlation), mae (mean "
    "absolute error), brier (mean squared error of a probability) or mean_error (predicted less observed).",
    "predicted": "The outcome's value, or the probability of its second level, predicted from PC1. In a "
    "training run the score and its calibration are both held out.",
    "predicted_adjusted": "The same, predicted from ADJ1.",
    "nuisance_alone": "The metric for the nuisance terms alone.",
    "with_score": "The metric for the nuisance terms and the score together.",
    "baseline": "The same metric if everyone is given the training sample's mean.",
    "held_out": "The nuisance term whose levels are the sites.",
    "shift": "The cohort's mean less the training sample's, in the training sample's standard deviations.",
    "outside": "The share of the cohort beyond the training sample's usual range, or in a level that it had "
    "fewer than 5 of.",
    "notable": "Whether that share is more than 0.15 above the training sample's own.",
    "low": "Lower end of the 95% interval.",
    "high": "Upper end of the 95% interval.",
    "correlation": "Correlation of this participant's features with the group mean.",
    "shrinkage": "The ridge penalty, as a multiple of the features' total variance.",
    "share": "This shrinkage's share in the blend that makes PC1.",
    "adjusted_share": "This shrinkage's share in the blend that makes ADJ1.",
    "filled": "How many of this participant's missing values were filled with their features' means.",
    "outlier": "Whether this participant is far from the rest, and was kept by --keep-outliers.",
    "criterion": "Higher is better; n/a where the candidate does not exist for these data.",
}
SCORES = {
    "_heldout": "From a fit, tuning included, that never saw this participant. Use it for claims "
    "about this sample. Its unit may differ from that of the in-sample score.",
    "_insample": "From the written loadings, which were fitted to this participant's data. It is no "
    "evidence.",
    "": "From the saved model, with its training mean and scale.",
}
KINDS = {
    "outcome": "An outcome component.",
    "adjusted": "An adjusted score: the effect of this person's nuisance values has been taken away.",
    "residual": "A residual component, which carries no outcome signal.",
}
