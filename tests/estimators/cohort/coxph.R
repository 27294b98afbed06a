# Writes a made-up cohort, and what R's survival package says of it. Run it in this folder.
library(survival)
set.seed(1)
n <- 150
d <- data.frame(site = sample(c("a", "b", "c"), n, TRUE), sex = sample(1:2, n, TRUE), z = round(rnorm(n), 2))
d$x <- round(rnorm(n, 50 + 8 * (d$site == "b"), 5), 1)
d$entry <- sample(0:5, n, TRUE)
d$time <- d$entry + ceiling(rexp(n, exp(0.1 * (d$x - 50) - 0.7 * d$z) / 6))
d$event <- as.integer(runif(n) < 0.75)
d$weight <- round(runif(n, 0.3, 3), 4)
write.csv(d, "cohort.csv", row.names = FALSE, quote = FALSE)

control <- coxph.control(eps = 1e-11, toler.chol = 1e-13)
fits <- list(
  ties = coxph(Surv(time, event) ~ x + z, d, control = control),
  entry = coxph(Surv(entry, time, event) ~ x + z, d, control = control),
  strata = coxph(Surv(time, event) ~ x + z + strata(site), d, control = control),
  all = coxph(Surv(entry, time, event) ~ x + z + strata(site, sex), d, weights = weight, control = control)
)
answers <- sapply(fits, function(fit) {
  curves <- lapply(1:3, function(i) survfit(fit, newdata = d[i, ]))
  at <- function(curve) summary(curve, times = c(2, 5, 9), extend = TRUE)$surv
  c(
    coefficient = unname(coef(fit)),
    concordance = concordance(fit)$concordance,
    survival = sapply(curves, at),
    quartile = sapply(curves, quantile, probs = 0.25, conf.int = FALSE),
    mean = sapply(curves, function(curve) summary(curve, rmean = 8.5)$table[["rmean"]]),
    residual = residuals(fit, type = "score", weighted = TRUE)[1:6, 1],
    variance = if (is.null(fit$naive.var)) fit$var else fit$naive.var
  )
})
rownames(answers) <- sub("[0-9.].*", "", rownames(answers))
write.csv(answers, "coxph.csv", quote = FALSE)
