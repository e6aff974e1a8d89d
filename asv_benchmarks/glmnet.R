# The lasso on each problem in a file of doubles. Arguments: the file, and glmnet's family.
# A problem is its numbers of training rows, test rows and columns, then X, y and the test X.
# Prints a line for each: seconds, features, then the predictions (class probabilities for labels).
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
family <- arguments[2]
input <- file(arguments[1], "rb")
read <- function(count) readBin(input, "double", count)
set.seed(0)
while (length(shape <- read(3))) {
  X <- matrix(read(shape[1] * shape[3]), shape[1], byrow = TRUE)
  y <- read(shape[1])
  test <- matrix(read(shape[2] * shape[3]), shape[2], byrow = TRUE)
  if (family != "gaussian") y <- factor(y)
  seconds <- system.time(gcFirst = FALSE, fit <- suppressWarnings(
    cv.glmnet(X, y, family = family, nfolds = 5, type.multinomial = "grouped")
  ))[["elapsed"]]
  predicted <- predict(fit, test, s = "lambda.min", type = "response")
  if (family == "binomial") predicted <- cbind(1 - predicted, predicted)
  cat(seconds, fit$nzero[fit$index[1]], predicted, "\n")
}
