"""The tuned numbers of default training, each with its reason.

``tests/benchmarks/techniques.py`` measures what each stage gains. Limits on time and
memory, which no result should depend on, stand beside the code that they bound.
"""

# Comparing two trees. Shares are of the NLL.

# A stage that gains less has converged. Seeds differ by about as much.
TOLERANCE = 1e-3
# Within this, a tree that was just rewired wins, since its information flows better.
TIE = 5e-4
# After a move that leaves this share of a bond's information, less these nats, it wins
# unless it is clearly worse. Such a move mends a fault, and is no matter of noise.
DECISIVE_SHARE, DECISIVE_NATS = 0.5, 0.02
# A clear gain is past chance at this level, and past what two more sweeps may make up.
CONFIDENCE, CLEAR_GAIN = 0.975, 2e-3
# On true hidden trees, a wrong structure has scored up to 0.3% better than the true.
TESTED_GAIN = 0.01
# A result may be worse than its start by this much, at that level of confidence.
SAFE_LOSS = 5e-3
# Fewer judges than this can show nothing, so the start stays.
LEAST_JUDGES = 7
# With n judges, this / n**2 more is in doubt. Without it, 12 rows ended 27% worse.
UNSEEN_ROWS = 12
# A tree that scores this much worse than the marginals, as a random one does, is reset.
WORSE_THAN_MARGINALS = 0.02
# Taking in the held rows moves the training NLL by less, unless the fit has broken.
LOST_FIT = 5e-3

# Which rows judge.

# This share is held out, within these numbers. Under 50, choices are mostly noise.
HELD_SHARE, LEAST_HELD, MOST_HELD = 0.12, 50, 5000
# Under this many rows, 50 are too many to spare, so they are cross-validated.
FEW_ROWS, FOLDS = 160, 4
# Held rows under this share of all are not worth a last pass.
SPARE_SHARE = 0.02
# With fewer sweeps allowed than this there is no room to choose, so none are held.
CHOOSING_SWEEPS = 8
# Up to so many repeats may be copies: a table given a few times, or resampled.
FEW_COPIES = 16
# Unless independent columns would give this many. At 0.5, resamples of 6 bits were
# memorised, and at 4 a copied column among 40 rows was missed.
CHANCE_COPIES = 2
# Or unless, among so many distinct rows, so many times as many lie one cell away.
# Without that, the real repeats of 10 spins were held out whole, which cost 0.5%.
CROWD_ROWS, CROWD = 100, 4
# A resample shows in n interactions if their median variance is over 1 + this / n**0.5
# (three standard errors), and that of pairs is under so many times as much.
RESAMPLE_ERRORS, RESAMPLE_PAIRS = 7, 4

# The prior.

# At strength one, the ridge is (RIDGE_ROWS / rows) ** (2 / 3) over the Schmidt weights.
# Falling this fast keeps the best strength near FIRST_STRENGTH on dense tables.
RIDGE_ROWS, FIRST_STRENGTH = 68, 0.6
# The search's step, which changes the NLL by about TOLERANCE, and its bounds.
STRENGTH_FACTOR, STRENGTHS = 1.6, (0.03, 8.0)
# A direction is noise under this many sampling variances for each entry that it adds,
# and under LEAST_NOISE of them in any case. Pure noise reaches about one an entry.
NOISE_AN_ENTRY, LEAST_NOISE = 0.1, 0.6
# Data that want a ridge under this have almost no noise, and their rare patterns count.
NOISELESS_STRENGTH = 0.2
# The weight of a made-up row, and the most that all of them weigh beside the real ones.
PSEUDO_COUNT, PSEUDO_SHARE = 0.2, 0.1

# A table is smooth if smooth sites hold this share of its NLL. Its weak directions
# carry the tails, so this is its NOISE_AN_ENTRY, which fills holes 3% closer.
SMOOTH_SHARE, SMOOTH_NOISE = 1 / 3, 0.01
# On more rows than this it is trained briskly, in a quarter of the time and for 4% of
# what is learned. Every sweep is gentle, and weak directions go as for bits. Leaves
# choose their own prior, so the strength is not searched. With no limit from the user,
# a sweep must gain so many nats for each smooth site.
BRISK_ROWS, BRISK_GAIN = 10_000, 0.01
# After a step of the search that gains this share, the next is twice as long.
STRIDE_GAIN = 5e-3
# The search's sweeps are judged after each of so many parts, of at least so many bonds.
# One is given up if this share of the doubt would not lift its gain to TOLERANCE. Nine
# of the ten bit tables keep their first strength, and spent a third of the time on it.
GLANCES, GLANCE_BONDS, HOPE = 5, 10, 0.5
# Noiseless data are refined only if the judges' NLL is this share above the training's.
OVERFIT = 0.05

# Sweeps.

# Conjugate-gradient passes in an update, and in a gentle one. Neighbours still change.
# Without a gentle first sweep, a phylogeny was up to 34 splits off, and not 20.
PASSES, GENTLE_PASSES = 4, 1
# A pass that lowers the NLL by fewer nats is an update's last.
LEAST_PASS_GAIN = 3e-4
# A bond grows by one direction for this many that it has.
GROWTH = 3
# A rival pairing must carry this share less information, or they would flip on noise.
MARGIN = 0.002
# Rewiring stops once a sweep makes fewer moves than this for each site.
SETTLED = 0.02
# A stage's sweeps: at most so many, and with no limit from the user about so many steps
# in all, though never fewer than the least. Wide data gain little after those.
MOST_SWEEPS, STAGE_STEPS, STAGE_SWEEPS = 60, 6000, 5
# Pruning tries without each direction that carries fewer rows than this.
WEAK_ROWS = 30
# After it the ridge falls by this factor, while that gains.
RELAXATION = 0.3

# Leaves.

# A leaf starts with at least so many directions, and with all that couple to other
# sites this many times as much as chance does.
FIRST_LEAF, LEAF_LINKS = 8, 2
# In the test for noise, a direction costs this many times the entries that it adds to
# its tensor. At 1, leaves are 1.5 times as large for 0.2 nats; at 10 they lose as much.
LEAF_COST = 5
# An entry's signal is the mean square of those whose log degree and log rank lie within
# about this, and at least this share of its noise. A fixed fall with the degree lost up
# to 0.3 nats on two tables, since columns differ in their resolution.
SIGNAL_REACH, LEAST_SIGNAL = 0.3, 0.02

# Refinement.

# It runs where sweeps see only a batch, or the data are noiseless. Elsewhere it gained
# nothing. It takes so many epochs, at least so many steps, and past so many rows one.
EPOCHS, LEAST_STEPS, MOST_DRAWS = 16, 512, 1 << 21
# Where sweeps saw a batch, there are up to so many, each twice as long as the last.
REFINEMENTS = 3
# Bonds are first widened by this, times (rows / batch) ** power: more rows bear more.
WIDENING, WIDENING_POWER = 1.25, 0.2
# How far each row of an isometry moves in a step, at first. Real amplitudes that cross
# zero stay wrong, so they take steps this much smaller.
RATE, REAL_RATE = 0.03, 0.15

# Shares of a time limit, each of what is left.

# For choosing, before the held rows are taken in; for its sweeps, or if those see only
# a batch, which a refinement does not; and for a refinement, which must end in time.
CHOOSING_SHARE, SWEEPS_SHARE, BATCHED_SHARE, REFINING_SHARE = 0.8, 0.75, 0.3, 0.95
# For making one start, and for training one teacher.
START_SHARE, TEACHER_SHARE = 0.5, 0.1

# Holes.

# An incomplete row gets up to so many fillings, until there are about so many in all.
FILLINGS, FILLED_ROWS = 8, 8192
# A column needs a teacher if less than this share of it is seen: overall, or among the
# rows that have one value, where a teacher costs a whole run. Else a few sweeps do.
RARE_SHARE, RARE_AMONG = 0.35, 0.15
# A teacher needs so many rows. Each costs a run, so their number is bounded.
TEACHER_ROWS, MOST_TEACHERS = 10, 4
# One teacher serves several columns if that keeps this share of the rarest one's rows.
TOGETHER_SHARE = 0.2

# Starts.

# Added to the correlations' diagonal. Less finds only direct links, but more noise.
DAMPING = 0.4
# Far moves ignore this many times the link that chance gives. Without that they fit
# noise: on 889 columns the NLL rose by 0.2, where it now falls by 0.3.
CHANCE_LINKS = 4
# They anneal from this share of a branch's cut, over so many passes, or over as many as
# keep passes * sites**2 within the work. Cold passes leave 0.7% more.
GRAFTING_HEAT, GRAFTING_PASSES, GRAFTING_WORK = 0.3, 32, 1 << 25
# Rows fit a hidden tree if the losing pairings differ by under so many standard errors
# (true trees: 0.9 to 1.55; most bit tables: over 3), or under this share of the lead.
MISFIT_ERRORS, MISFIT_SHARE = 1.6, 0.12
# The four-point test overrules neighbour joining by this many standard errors. At zero
# it finds up to 0.7 fewer of 61 splits. The passes only bound a cycle.
QUARTET_MARGIN, QUARTET_PASSES = 1.0, 10
# It can judge a bond whose pairs correlate by so many errors, and rejects by so many.
SURE_ERRORS, AGAINST_ERRORS = 4, 2.5
# A relation must save this many nats in all, past the cost of naming it.
RELATION_SURPRISE = 5
# Parities must explain this many nats a row more than pairs do, and one bit's pairs
# must show under this share of its tie to the rest. Sweeps find the others themselves.
RELATION_LEAD, RELATION_PAIRS = 0.05, 0.25
# Other relations must hold in this share of rows, as nothing sets them against pairs.
RELATION_SHARE = 0.98
# A column with one value in more than this share of rows makes relations by chance.
RELATION_BALANCE = 0.95
# Relative noise on a start that obeys relations. It breaks about 0.1% of them.
START_NOISE = 0.02
# A label fixes another if its rows differ in that this share as often as any rows do.
FAMILY_ERRORS = 0.05
# A mixture of products starts with a class for so many rows, each seeded by the best
# of so many trials. A column of at least so many labels seeds them too.
CLASS_ROWS, CLASS_TRIALS, CLASS_LABELS = 16, 4, 8
# Rounds of EM, which only has to screen, and the rows of the marginals in each class.
CLASS_ROUNDS, CLASS_PRIOR = 12, 1.0

# Shots in many bases.

# A correlator links its sites from so many standard errors. There are sites**3 to try.
CORRELATOR_ERRORS = 5
# The start is random on this bond. Growth along the gradient finds the rest.
SHOTS_FIRST_BOND = 2
# The ridge, and NOISE_AN_ENTRY for a complex entry. On circuits and ground states of 20
# qubits, half or twice either loses up to 0.5% of fidelity. At 2, a W state is missed.
SHOTS_STRENGTH, SHOTS_NOISE = 0.4, 3.0
# A rival pairing must have so many nats less entropy, which is about that of the noise.
SHOTS_TIE = 0.01
# Sweeps end once so many in a row gain under so many nats, which are about the gain in
# fidelity. A W state rests on a plateau for a few sweeps before it is found.
SHOTS_PATIENCE, SHOTS_TOLERANCE = 3, 1e-3
# In nats over all shots: what a refit of a real part may yet make up, and the price of
# one free phase, which chance pays once in 70 times.
REFIT_REACH, PHASE_PRICE = 100, 3

# Mixtures.

# The trees in each level, in turn, and how many levels. Sparse tables gain most from
# many clusters and dense ones from none, so both kinds come early.
LEVEL_SIZES, LEVELS = (1, 1, 3, 6, 2, 1, 12), 10
# A level has at most one cluster for so many rows. Fewer cannot fit a tree.
CLUSTER_ROWS = 300
# A cluster is cut no more unevenly than this, and each side keeps so many judges.
LEAST_HALF, CLUSTER_JUDGES = 0.25, 10
# Averaging regularises, so the other trees take this share of the first one's ridge,
# unless the data are noiseless. That gained 0.1 to 0.7 nats on three bit tables.
MEMBER_STRENGTH = 0.63
# The first tree searches for all, so under a time limit it gets this many shares.
FIRST_TREE_COST = 2
# A tree whose sweeps see all rows ends by itself, so it may take this many times its
# share, even if the last trees then get none. A few finished trees beat many hurried
# ones: by 0.2 nats on the validation rows of a sparse table.
OVERTIME = 3
# Weights are drawn towards equal levels by so many rows, since dozens are fitted on a
# few hundred. A tree that the rows give under this share of its due gets none of them.
MIXTURE_PRIOR, USELESS_WEIGHT = 100.0, 1e-3
