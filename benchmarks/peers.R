# Fits candidates by ML with nlme and lme4. Prints CPU seconds and log-likelihoods as CSV.
# Usage: Rscript peers.R FILE CANDIDATE...   FILE has the columns dataset, id, time, y.
suppressMessages({library(nlme); library(lme4); library(Matrix)})
args <- commandArgs(trailingOnly = TRUE)
observations <- read.csv(args[1])
observations$id <- factor(observations$id)
datasets <- split(observations, observations$dataset)

# The Brownian term as independent increments. The datasets share a design, so this is not timed.
first_dataset <- datasets[[1]]
brownian_factors <- lapply(split(first_dataset$time, first_dataset$id), function(t) {
  outer(seq_along(t), seq_along(t), ">=") * rep(sqrt(diff(c(0, t))), each = length(t))
})
width <- max(sapply(brownian_factors, ncol))
Z <- do.call(rbind, lapply(brownian_factors, function(z) cbind(z, matrix(0, nrow(z), width - ncol(z)))))
Zt <- as(t(bdiag(brownian_factors)), "generalMatrix")
datasets <- lapply(datasets, function(d) { d$Z <- Z; d$row <- factor(seq_len(nrow(d))); d })

fit_with_nlme <- function(d, candidate) {
  random <- switch(candidate,
    sde = pdIdent(~ Z - 1),
    me_ode = pdIdent(~1),
    me_sde = pdBlocked(list(pdIdent(~1), pdIdent(~ Z - 1))))
  control <- lmeControl(allow.n.lt.q = TRUE, apVar = FALSE, returnObject = TRUE)
  logLik(lme(y ~ time, d, random = list(id = random), method = "ML", control = control))
}

fit_with_lme4 <- function(d, candidate) {
  formula <- switch(candidate,
    sde = y ~ time + (1 | row),
    me_ode = y ~ time + (1 | id),
    me_sde = y ~ time + (1 | row) + (1 | id))
  control <- lmerControl(check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore")
  model_terms <- lFormula(formula, d, REML = FALSE, control = control)
  if (candidate != "me_ode") {
    intercept_rows <- model_terms$reTrms$Zt[-seq_len(nrow(d)), , drop = FALSE]
    model_terms$reTrms$Zt <- rbind(Zt, intercept_rows)
  }
  -optimizeLmer(do.call(mkLmerDevfun, model_terms), calc.derivs = FALSE)$fval / 2
}

cat("peer,dataset,candidate,loglik,seconds\n")
for (peer in c("nlme", "lme4")) {
  fit_loglik <- function(d, candidate) suppressWarnings(as.numeric(
    if (candidate == "ode") logLik(lm(y ~ time, d)) else get(paste0("fit_with_", peer))(d, candidate)))
  for (warm_up in 1:2) for (candidate in args[-1]) fit_loglik(datasets[[1]], candidate)
  for (k in seq_along(datasets)) for (candidate in args[-1]) {
    cpu <- system.time(value <- fit_loglik(datasets[[k]], candidate), gcFirst = FALSE)
    cat(sprintf("%s,%d,%s,%.8f,%.4f\n", peer, k - 1, candidate, value, cpu[1] + cpu[2]))
  }
}
