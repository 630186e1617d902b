"""Training: the loop, the step, the plan of batches and rates, and the run folder."""
