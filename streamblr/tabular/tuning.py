"""The constants that shape a tabular model's choice of basis, each with its reason.

They were chosen on two thirds of the shared tables, and on some of scikit-learn's and river's.
"""

# When to choose.
# The sample. Its rows are all that a choice sees, and its cost goes by them.
SAMPLE_ROWS = 4096
# A young stream doubles between choices, since each has a fixed cost.
FIRST_CHOICE, YOUNG_ROWS = 4, 64
# It then grows by this share, or by twice as much if the last choice found no new product.
GROWTH = 0.3
# A row that the basis has no terms for brings the next choice as much closer as so many others.
NOVELTY = 16

# Each feature's own effect.
# A curve has this many knots at most, and one for so many rows.
KNOTS, ROWS_A_KNOT = 6, 12
# A line goes on for this share of its number's range, beyond each end.
MARGIN = 0.25
# With up to so many features, each gets a line. Of more, no more than these are added at once.
FEW_FEATURES = 48
# Any other block is tried once a rough test gives it this gain, which is about what luck gives.
ADMITTED_GAIN = 6.0
# The luckiest of more features than these gains more, by twice the log of how many times more.
LUCKY_FEATURES = 16
# Past the sample, so many terms that it could not justify come back, for the other rows to judge.
RETURNING_TERMS = 64
# The first prior variances of a line, a curve and a gap's flag, over the root of the rows, and in
# units of the noise. They are loose, since the evidence shrinks a block faster than it frees one.
FIRST_VARIANCES = 1.0, 0.2, 0.5
# Scales the penalty that keeps irrelevant features out, which grows with their number.
SPARSITY = 0.2

# The terms know what a feature's gap means once the sample has this many.
FAMILIAR_GAPS = 4
# Many small effects are tried together if their squared scores are so many deviations too large.
DENSE_DEVIATIONS, MOST_LINES = 4.0, 512

# Products.
# A choice has up to so many rounds. Each draws some parents, tests their best products exactly,
# and adds the best of those. More of any of them gains under 1%.
ROUNDS, PARENTS, CANDIDATES, PICKS = 2, 32, 48, 24
MOST_PRODUCTS, MOST_SEARCHED_COLUMNS = 128, 64
# A product's gain must be this multiple of the log of the number of those that were screened.
PRODUCT_THRESHOLD = 1.4
# It was chosen for fitting these very rows, so it is shrunk more than the evidence alone would.
PRODUCT_PENALTY = 6.0
# Its gain is judged by the noise where it stands, or by this share of the usual noise if more.
LEAST_LOCAL_NOISE = 0.5

# Bumps.
# More would still help smooth functions, but a row's cost goes by the square of all the terms.
MOST_BUMPS, ROWS_A_BUMP, MOST_BUMP_INPUTS = 144, 3, 24
# The prior variance of a step in the log of a number's sharpness.
SHARPNESS_STEP = 0.3
# What a unit of that step costs, for each coefficient of the bumps that the data determine.
SHARPNESS_COST = 0.6

# Weights.
# A row's weight is its noise's deviation to minus this power. At 2, which is best if the model is
# right, noisy regions are neglected, and it is their errors that make up the mean square.
WEIGHT_POWER = 0.5
# A target is left out if it lies beyond nearly all others by this many times their range.
WILD_TARGET_SPANS = 4
# A row whose label is all but sure still has this curvature, or a mistake would have no bound.
LEAST_CURVATURE = 0.01
# Of Newton's method for the labels, after the terms are chosen.
NEWTON_STEPS = 2
