"""Which compiled metric stands for each of scikit-learn's functions."""

from typing import Any

from fastdimred._scoring.metrics import confusion, errors, probabilities, ranks, residuals
from fastdimred._scoring.metrics.metric import Metric

METRICS: dict[str, type[Metric]] = {
    "r2_score": errors.R2,
    "mean_squared_error": errors.SquaredError,
    "root_mean_squared_error": errors.RootSquaredError,
    "mean_absolute_error": residuals.AbsoluteError,
    "mean_absolute_percentage_error": residuals.PercentageError,
    "mean_pinball_loss": residuals.Pinball,
    "mean_squared_log_error": residuals.SquaredLogError,
    "root_mean_squared_log_error": residuals.RootSquaredLogError,
    "mean_poisson_deviance": residuals.Deviance,
    "mean_gamma_deviance": residuals.Deviance,
    "mean_tweedie_deviance": residuals.Deviance,
    "d2_tweedie_score": residuals.DevianceSkill,
    "d2_absolute_error_score": residuals.AbsoluteErrorSkill,
    "explained_variance_score": residuals.ExplainedVariance,
    "max_error": residuals.GreatestError,
    "median_absolute_error": residuals.MedianError,
    "accuracy_score": confusion.Accuracy,
    "zero_one_loss": confusion.ErrorRate,
    "balanced_accuracy_score": confusion.BalancedAccuracy,
    "precision_score": confusion.Precision,
    "recall_score": confusion.Recall,
    "f1_score": confusion.F1,
    "fbeta_score": confusion.FBeta,
    "jaccard_score": confusion.Jaccard,
    "matthews_corrcoef": confusion.Matthews,
    "cohen_kappa_score": confusion.Kappa,
    "positive_likelihood_ratio": confusion.PositiveLikelihoodRatio,
    "negative_likelihood_ratio": confusion.NegativeLikelihoodRatio,
    "roc_auc_score": ranks.AreaUnderCurve,
    "average_precision_score": ranks.AveragePrecision,
    "top_k_accuracy_score": ranks.TopK,
    "log_loss": probabilities.LogLoss,
    "d2_log_loss_score": probabilities.LogLossSkill,
    "brier_score_loss": probabilities.Brier,
    "d2_brier_score": probabilities.BrierSkill,
}
IMPLIED_OPTIONS: dict[str, dict[str, Any]] = {
    "mean_poisson_deviance": {"power": 1},
    "mean_gamma_deviance": {"power": 2},
}
