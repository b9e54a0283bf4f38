# Fits a population model with nlme. Prints CPU seconds and log-likelihoods as CSV.
# Usage: Rscript population.R FILE MEAN   FILE has the columns dataset, id, time, y.
suppressMessages(library(nlme))
arguments <- commandArgs(trailingOnly = TRUE)
samples <- read.csv(arguments[1])
samples$id <- factor(samples$id)
samples$infused <- pmin(samples$time, 2)
datasets <- split(samples, samples$dataset)
mean_name <- arguments[2]

# The response to one phase with the rate K, and the true values of the input's parameters.
first_order <- "exp(ka) * (exp(-K * time) - exp(-exp(ka) * time)) / (exp(ka) - K)"
lagged_time <- "(time - exp(lag) + 0.05 * exp(lag) * log(1 + exp(20 - 20 * time / exp(lag))))"
inputs <- list(
  infusion = list("(1 - exp(-K * infused)) * exp(-K * (time - infused)) / (2 * K)", NULL),
  oral = list(first_order, c(ka = 1.5)),
  oral_lag = list(gsub("time", lagged_time, first_order), c(ka = 1.5, lag = 0.1)),
  transit = list(gsub("RATE", "((1 + exp(n)) / exp(mtt))",
    "exp(-K * time) * (RATE / (RATE - K))^(1 + exp(n)) * pgamma((RATE - K) * time, 1 + exp(n))"),
    c(mtt = 1, n = 3)))
input <- inputs[[sub("_2cpt", "", mean_name)]]
format_response <- function(rate) gsub("K", rate, input[[1]])
if (grepl("_2cpt", mean_name)) {
  total <- "(exp(cl - v) + exp(q - v) + exp(q - v2))"
  gap <- sprintf("sqrt(%s^2 - 4 * exp(cl - v + q - v2))", total)
  rates <- sprintf("((%s %s %s) / 2)", total, c("+", "-"), gap)
  terms <- sprintf("(%s - exp(q - v2)) * %s", rates, sapply(rates, format_response))
  concentration <- sprintf("(%s - %s) / %s", terms[1], terms[2], gap)
  truth <- c(cl = 2, v = 10, q = 6, v2 = 20, input[[2]])
} else {
  concentration <- format_response("exp(cl - v)")
  truth <- c(cl = 2, v = 10, input[[2]])
}
parameters <- names(truth)
log_curve <- str2lang(sprintf("log(100 * %s) - v", concentration))

# Started at the truth, and with derivatives where R has them, which both favour nlme.
if (!grepl("transit", mean_name)) {
  evaluate_curve <- deriv(log_curve, parameters, c("time", "infused", parameters))
  log_curve <- str2lang(sprintf("evaluate_curve(time, infused, %s)", toString(parameters)))
}
make_formula <- function(names) as.formula(paste(paste(names, collapse = "+"), "~ 1"))
random <- pdSymm(cl + v ~ 1)
if (length(parameters) > 2) random <- pdBlocked(list(random, pdDiag(make_formula(parameters[-(1:2)]))))
fit_dataset <- function(d) tryCatch(suppressWarnings(as.numeric(logLik(do.call(nlme, list(
  as.formula(call("~", quote(y), log_curve)), d, fixed = make_formula(parameters), groups = ~id,
  random = random, start = log(truth), method = "ML",
  control = nlmeControl(apVar = FALSE, returnObject = TRUE)))))), error = function(e) NA)

invisible(fit_dataset(datasets[[1]]))  # warm-up
cat("loglik,seconds\n")
for (d in datasets) {
  cpu <- system.time(loglik <- fit_dataset(d), gcFirst = FALSE)
  cat(sprintf("%.6f,%.4f\n", loglik, cpu[1] + cpu[2]))
}
